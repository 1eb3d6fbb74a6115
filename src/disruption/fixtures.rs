//! Small pools of running nodes, for the tests of budgets, drift, expiry and repair.

use std::sync::Arc;

use crate::model::{
    Budget, Change, Claim, ClaimStatus, Conditions, Node, NodeLimit, Period, Pool, Reason, Snapshot, Span, Status,
    Time, keys,
};

/// `at("2026-03-02T09:00")` is in UTC.
pub fn at(minute: &str) -> Time {
    format!("{minute}:00Z").parse().unwrap()
}

/// A Monday.
pub fn birth() -> Time {
    at("2026-03-02T00:00")
}

pub fn period(schedule: &str, hours: i64) -> Period {
    Period::new(schedule, Span::hours(hours), None).unwrap()
}

pub fn budget(nodes: NodeLimit, reasons: &[Reason], period: Option<Period>) -> Budget {
    Budget { nodes, reasons: reasons.to_vec(), period, fault: None }
}

/// The pool `p`, whose claims and nodes are both named `n0`, `n1` and so on.
pub struct Fleet {
    pub pool: Pool,
    pub members: Vec<(Claim, Node)>,
}

impl Fleet {
    pub fn of(count: usize) -> Self {
        let member = |index| {
            let (name, id) = (format!("n{index}"), Some(format!("test:///{index}").into()));
            let labels = [(keys::NODE_POOL, "p"), (keys::INSTANCE_TYPE, "small")].into_iter().collect();
            let status = ClaimStatus { provider_id: id.clone(), ..ClaimStatus::default() };
            let mut claim = Claim { name: (&name).into(), created: birth(), labels, status, ..Claim::default() };
            claim.status.conditions.set(Claim::INITIALIZED, Status::True, "", "", birth());
            let mut node = Node { name: name.into(), provider_id: id, labels: claim.labels.clone(), ..Node::default() };
            node.conditions.set(Conditions::READY, Status::True, "", "", birth());
            (claim, node)
        };
        Self { pool: Pool { name: "p".into(), ..Pool::default() }, members: (0..count).map(member).collect() }
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.apply(Change::Pool(self.pool.name.clone(), Some(Arc::new(self.pool.clone()))));
        for (claim, node) in &self.members {
            snapshot.apply(Change::Claim(claim.name.clone(), Some(Arc::new(claim.clone()))));
            snapshot.apply(Change::Node(node.name.clone(), Some(Arc::new(node.clone()))));
        }
        snapshot
    }
}
