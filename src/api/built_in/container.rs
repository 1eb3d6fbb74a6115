//! A container's image, ports, variables and probes.

use super::field::{Field, check_unique};
use crate::api::admission::Admission;
use crate::api::names;

pub fn check(container: &Field<'_>, found: &mut Admission) {
    let image = container.get("image");
    if !image.is_set() {
        image.omit("is required", found);
    }
    check_unique(&container.get("ports").items(), "name", found);
    check_unique(&container.get("volumeMounts").items(), "mountPath", found);
    for probe in ["livenessProbe", "startupProbe"] {
        let threshold = container.get(probe).get("successThreshold");
        if threshold.value.as_i64().is_some_and(|count| count > 1) {
            threshold.refuse("must be 1 in this probe", found);
        }
    }
}

/// One that ends before the pod runs.
pub fn check_init(container: &Field<'_>, found: &mut Admission) {
    if container.value["restartPolicy"] == "Always" {
        return;
    }
    for field in ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle"].map(|name| container.get(name)) {
        if field.is_set() {
            field.refuse("an init container may have this only with restartPolicy: Always; remove it", found);
        }
    }
}

pub fn check_variable(variable: &Field<'_>, found: &mut Admission) {
    let name = variable.get("name");
    if name.text().is_some_and(|text| text.contains(|letter| letter == '=' || !(' '..='~').contains(&letter))) {
        name.refuse("use printable ASCII characters other than '='", found);
    }
    if variable.get("value").is_set() && variable.get("valueFrom").is_set() {
        variable.refuse("has value and valueFrom; keep one", found);
    }
}

/// A port given by number or by name.
pub fn check_port(port: &Field<'_>, found: &mut Admission) {
    port.check_text(names::check_port_name, found);
    if port.value.as_i64().is_some_and(|number| !(1..=65535).contains(&number)) {
        port.refuse("write a port from 1 to 65535", found);
    }
}

pub fn check_privileges(context: &Field<'_>, found: &mut Admission) {
    if context.value["privileged"] == true && context.value["allowPrivilegeEscalation"] == false {
        context.get("allowPrivilegeEscalation").refuse("it cannot be false in a privileged container", found);
    }
}
