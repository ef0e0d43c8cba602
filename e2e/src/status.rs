//! Reads the parts of an object that tests wait for. Each error shows what is there instead.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use serde_json::Value;

use crate::Family;

/// The elements of a list, which may be absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// An object's name.
pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("every object has a name")
}

/// An object's condition, if it has the given status and is not about an older generation.
pub fn condition(object: &Value, condition: &str, status: bool) -> Result<Value> {
    condition_among(&object["status"]["conditions"], object, condition, status)
}

/// The same for a route's condition about the parent with this name.
pub fn parent_condition(route: &Value, parent: &str, condition: &str, status: bool) -> Result<Value> {
    let found = items(&route["status"]["parents"]).find(|found| found["parentRef"]["name"] == parent);
    let found = found.with_context(|| format!("{} has no parent {parent}: {}", name(route), route["status"]))?;
    condition_among(&found["conditions"], route, condition, status)
}

fn condition_among(conditions: &Value, object: &Value, condition: &str, status: bool) -> Result<Value> {
    let found = items(conditions).find(|found| found["type"] == condition);
    let found =
        found.with_context(|| format!("{} has no condition {condition}: {}", name(object), object["status"]))?;
    ensure!(found["status"] == if status { "True" } else { "False" }, "{} has {found}", name(object));
    if let (Some(observed), Some(now)) =
        (found["observedGeneration"].as_i64(), object["metadata"]["generation"].as_i64())
    {
        ensure!(observed == now, "{} is at generation {now}, and has {found}", name(object));
    }
    Ok(found.clone())
}

/// The address of one family in the `status.loadBalancer` of a Service or an Ingress.
pub fn address(service: &Value, family: Family) -> Result<IpAddr> {
    items(&service["status"]["loadBalancer"]["ingress"])
        .filter_map(|ingress| ingress["ip"].as_str()?.parse().ok())
        .find(|address| Family::of(*address) == family)
        .with_context(|| format!("{} has no {family:?} address: {}", name(service), service["status"]))
}

/// The address of one family in a Gateway's status.
pub fn gateway_address(gateway: &Value, family: Family) -> Result<IpAddr> {
    items(&gateway["status"]["addresses"])
        .filter_map(|address| address["value"].as_str()?.parse().ok())
        .find(|address| Family::of(*address) == family)
        .with_context(|| format!("{} has no {family:?} address: {}", name(gateway), gateway["status"]))
}

/// The NodePort of a Service's port.
pub fn node_port(service: &Value, protocol: &str, port: u16) -> Result<u16> {
    items(&service["spec"]["ports"])
        .find(|found| found["port"] == port && found["protocol"] == protocol)
        .and_then(|found| found["nodePort"].as_u64()?.try_into().ok())
        .with_context(|| format!("{} has no NodePort for {protocol} {port}: {}", name(service), service["spec"]))
}

/// Succeeds once a Deployment has exactly the pods that it asks for, all of them new and ready.
pub fn rolled_out(deployment: &Value) -> Result<()> {
    let status = &deployment["status"];
    let wanted = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
    let counts = ["replicas", "updatedReplicas", "readyReplicas"].map(|count| status[count].as_u64().unwrap_or(0));
    let current = status["observedGeneration"] == deployment["metadata"]["generation"];
    ensure!(current && counts == [wanted; 3], "{} wants {wanted} pods: {status}", name(deployment));
    Ok(())
}

/// The text under a key of a Secret.
pub fn secret_text(secret: &Value, key: &str) -> Result<String> {
    let encoded = &secret["data"][key];
    // A null would decode as an empty text.
    ensure!(encoded.is_string(), "{} has no {key}", name(secret));
    let bytes: ByteString = serde_json::from_value(encoded.clone())?;
    Ok(String::from_utf8(bytes.0)?)
}
