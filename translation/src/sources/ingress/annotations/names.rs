//! The annotations that ask the hub for names and certificates.

use fairlead_proto::Reason;

use super::Behaviour;
use super::reader::{Reader, switch};
use crate::annotations::hostnames::{DNS_RECORDS, HOSTNAME, ISSUE_CERTIFICATE};
use crate::annotations::values;
use crate::notice::Notice;

pub(super) fn read(reader: &Reader, behaviour: &mut Behaviour) {
    // A mistyped value counts as false, since true needs no annotation.
    behaviour.has_no_records = reader.text(DNS_RECORDS).is_some() && reader.setting(DNS_RECORDS, switch) != Some(true);
    if behaviour.canary.is_some() {
        if let Some(key) = reader.first_of(&[HOSTNAME, ISSUE_CERTIFICATE]) {
            let message = format!("The annotation {key} does nothing on a canary. Put it on the main Ingress.");
            reader.tell(Notice::caution(Reason::IgnoredAnnotations, message));
        }
        return;
    }
    let auto = |text: &str| match values::keyword(text).as_str() {
        "auto" => Ok(()),
        _ => Err("use auto, or put that name in a rule's host. Until then no rule without a host is served".into()),
    };
    behaviour.needs_name = reader.text(HOSTNAME).is_some();
    behaviour.generates_name = reader.essential(HOSTNAME, auto).is_ok_and(|asked| asked.is_some());
    behaviour.issues_certificates = reader.text(ISSUE_CERTIFICATE).map(|_| reader.is_on(ISSUE_CERTIFICATE));
}
