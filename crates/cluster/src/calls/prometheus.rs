//! Prometheus' instant query, which Thanos, Mimir and VictoriaMetrics answer too.

use std::time::Duration;

use osstream_core::migration::Outcome;
use osstream_core::policy::Endpoint;
use serde_json::Value;

use super::Caller;
use crate::error::Error;

pub(super) const QUERY_PATH: [&str; 3] = ["api", "v1", "query"];
/// A gate asks again soon, and a query that is slower than this strains its server.
const TIME_LIMIT: Duration = Duration::from_secs(30);

impl Caller {
    pub(super) async fn query(&self, server: &Endpoint, query: &str) -> Result<Outcome, Error> {
        let target = self.resolve_below(server, &QUERY_PATH).await?;
        let answer = match target.get(("query", query), TIME_LIMIT).await {
            Ok(answer) => answer,
            Err(trouble) => return Ok(Outcome::Unknown(trouble.to_string())),
        };
        let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let label = &target.label;
        Ok(match (body["errorType"].is_string(), body["error"].as_str()) {
            (true, Some(error)) => {
                Outcome::Rejected(format!("{label} refused it: {}", target.quote(error)))
            }
            _ if !answer.status.is_success() => {
                Outcome::Rejected(target.refusal(&answer).to_string())
            }
            _ => values(&body["data"])
                .map_or_else(|why| Outcome::Rejected(format!("{label} {why}")), Outcome::Measured),
        })
    }
}

/// Each message follows the name of the server.
#[derive(Debug, PartialEq, thiserror::Error)]
enum AnswerError {
    #[error("does not answer as Prometheus does")]
    NotPrometheus,
    #[error("answered with a range, a histogram or text, where a gate needs numbers")]
    NotNumbers,
}

/// A sample is `[TIME, "VALUE"]`.
fn values(data: &Value) -> Result<Vec<f64>, AnswerError> {
    let number = |sample: &Value| sample[1].as_str()?.parse().ok();
    let numbers = match (data["resultType"].as_str(), &data["result"]) {
        (Some("scalar"), sample) => number(sample).map(|value| vec![value]),
        (Some("vector"), Value::Array(all)) => all.iter().map(|s| number(&s["value"])).collect(),
        (Some(_), _) => None,
        (None, _) => return Err(AnswerError::NotPrometheus),
    };
    numbers.ok_or(AnswerError::NotNumbers)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_numbers_are_measurements() {
        let of = |kind: &str, result| values(&json!({"resultType": kind, "result": result}));
        let vector = json!([{"value": [1.5, "0.25"]}, {"value": [1.5, "+Inf"]}]);
        assert_eq!(of("vector", vector), Ok(vec![0.25, f64::INFINITY]));
        assert_eq!(of("vector", json!([])), Ok(vec![]));
        assert!(of("scalar", json!([1.5, "NaN"])).unwrap()[0].is_nan());
        assert!(of("matrix", json!([{"values": [[1.5, "1"]]}])).is_err());
        assert!(of("vector", json!([{"histogram": [1.5, {}]}])).is_err());
        assert!(values(&Value::Null).is_err());
    }
}
