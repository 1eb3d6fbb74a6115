//! Warnings about NodeOverlays and CapacityBuffers that would have no effect.

use super::finding::Code;
use super::review::Review;
use crate::cluster::Kind;
use crate::model::{Gates, ObjectKey, Resolution};

pub fn check(review: &mut Review) {
    review.snapshot.apply_overlays(&Gates::default());
    for (name, conflict) in &review.snapshot.overlaid.conflicts {
        if let Some(document) = review.documents.get(&(Kind::Overlay, ObjectKey::new("", name.clone()))) {
            review.findings.add(Code::OverlayConflict, document, "spec.weight", conflict);
        }
    }
    for (key, buffer) in &review.snapshot.buffers {
        let cause = match (&buffer.resolution, &buffer.spec.in_force) {
            (Resolution::NotFound, Some(spec)) => {
                format!("the input has no {} {} in its namespace", spec.source_kind, spec.source_name)
            }
            (Resolution::Failed(cause), _) => cause.clone(),
            _ => continue,
        };
        if let Some(document) = review.documents.get(&(Kind::Buffer, key.clone())) {
            review.findings.add(Code::UnresolvedBuffer, document, "spec", format_args!("it keeps no room: {cause}"));
        }
    }
}
