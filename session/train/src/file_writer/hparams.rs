//! Hyperparameters, for the HParams tab.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use tensorweir_core::proto::hparams::{self as proto, HParamInfo, HParamType, HParamsPluginData, ValueKind};
use tensorweir_core::proto::{Event, Message, SummaryMetadata};
use tensorweir_core::{Result, Tensor, ensure};
use tensorweir_ops::summary::payload;

use super::FileWriter;

/// The value of a hyperparameter: a number, text or a boolean. Numbers are kept as `f64`.
#[derive(Clone, Debug, PartialEq)]
pub struct HParamValue(ValueKind);

macro_rules! values_from {
    ($($($type:ty),* => |$value:ident| $kind:expr;)*) => {
        $($(impl From<$type> for HParamValue {
            fn from($value: $type) -> HParamValue {
                HParamValue($kind)
            }
        })*)*
    };
}

values_from! {
    f64 => |number| ValueKind::Number(number);
    i32, u32 => |number| ValueKind::Number(number.into());
    i64, u64, usize => |number| ValueKind::Number(number as f64);
    // By way of its digits, or 0.1 would show as 0.10000000149.
    f32 => |number| ValueKind::Number(number.to_string().parse().unwrap_or(number.into()));
    &str => |text| ValueKind::String(text.to_owned());
    String => |text| ValueKind::String(text);
    bool => |flag| ValueKind::Bool(flag);
}

impl HParamValue {
    fn kind(&self) -> HParamType {
        match self.0 {
            ValueKind::Number(_) => HParamType::Float64,
            ValueKind::String(_) => HParamType::String,
            ValueKind::Bool(_) => HParamType::Bool,
        }
    }

    /// TensorBoard sends these to the browser as JSON, so one NaN would break the tab for all trials.
    fn to_proto(&self, name: &str) -> Result<proto::Value> {
        if let ValueKind::Number(number) = self.0 {
            ensure!(number.is_finite(), InvalidArgument, "hyperparameter {name:?} must be finite, not {number}");
        }
        Ok(proto::Value { kind: Some(self.0.clone()) })
    }
}

/// The columns of the HParams tab. Without one, it has every hyperparameter and scalar that any trial logged.
#[derive(Clone, Debug, Default)]
pub struct Experiment {
    hparams: Vec<(String, Domain)>,
    metrics: Vec<proto::MetricInfo>,
}

#[derive(Clone, Debug)]
enum Domain {
    Discrete(Vec<HParamValue>),
    Interval(RangeInclusive<f64>),
}

impl Experiment {
    /// An experiment without columns.
    pub fn new() -> Experiment {
        Experiment::default()
    }

    /// Adds a hyperparameter that takes one of `values`.
    #[must_use]
    pub fn discrete(mut self, name: &str, values: impl IntoIterator<Item = impl Into<HParamValue>>) -> Experiment {
        self.hparams.push((name.to_owned(), Domain::Discrete(values.into_iter().map(Into::into).collect())));
        self
    }

    /// Adds a hyperparameter that takes any number in `range`.
    #[must_use]
    pub fn interval(mut self, name: &str, range: RangeInclusive<f64>) -> Experiment {
        self.hparams.push((name.to_owned(), Domain::Interval(range)));
        self
    }

    /// Adds a metric: the last value of the scalar that each trial logs as `tag`.
    #[must_use]
    pub fn metric(self, tag: &str) -> Experiment {
        self.metric_in("", tag)
    }

    /// Adds a metric that each trial logs in a subfolder of its own folder, such as `validation`.
    #[must_use]
    pub fn metric_in(mut self, subfolder: &str, tag: &str) -> Experiment {
        let name = Some(proto::MetricName { group: subfolder.to_owned(), tag: tag.to_owned() });
        self.metrics.push(proto::MetricInfo { name });
        self
    }
}

impl Domain {
    fn to_proto(&self, name: &str) -> Result<HParamInfo> {
        let mut info = HParamInfo { name: name.to_owned(), ..HParamInfo::default() };
        match self {
            Domain::Discrete(values) => {
                let is_uniform = !values.is_empty() && values.iter().all(|value| value.kind() == values[0].kind());
                ensure!(is_uniform, InvalidArgument, "hyperparameter {name:?} needs one or more values of one type");
                info.set_type(values[0].kind());
                let values = values.iter().map(|value| value.to_proto(name)).collect::<Result<_>>()?;
                info.domain_discrete = Some(proto::ListValue { values });
            }
            Domain::Interval(range) => {
                let (min_value, max_value) = range.clone().into_inner();
                let is_sound = !range.is_empty() && min_value.is_finite() && max_value.is_finite();
                ensure!(
                    is_sound,
                    InvalidArgument,
                    "the range {range:?} of hyperparameter {name:?} is empty or endless"
                );
                info.set_type(HParamType::Float64);
                info.domain_interval = Some(proto::Interval { min_value, max_value });
            }
        }
        Ok(info)
    }
}

/// The hyperparameters of one run: a row of the HParams tab.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    values: BTreeMap<String, HParamValue>,
    id: String,
}

impl Trial {
    /// A trial without hyperparameters.
    pub fn new() -> Trial {
        Trial::default()
    }

    /// Sets a hyperparameter.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<HParamValue>) -> Trial {
        self.values.insert(name.to_owned(), value.into());
        self
    }

    /// Names the row, which otherwise takes the run's name. Runs with the same id share a row and are averaged.
    #[must_use]
    pub fn id(mut self, id: &str) -> Trial {
        id.clone_into(&mut self.id);
        self
    }
}

/// How a [`Trial`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TrialStatus {
    /// It ran to its end.
    Success = 1,
    /// It was given up.
    Failure = 2,
}

impl FileWriter {
    /// Describes an experiment. Record it once, in the folder that holds the folders of its trials.
    pub fn add_experiment(&self, experiment: &Experiment) -> Result<()> {
        let (mut names, mut hparam_infos) = (BTreeSet::new(), Vec::new());
        for (name, domain) in &experiment.hparams {
            ensure!(names.insert(name), InvalidArgument, "two hyperparameters have the name {name:?}");
            hparam_infos.push(domain.to_proto(name)?);
        }
        let metric_infos = experiment.metrics.clone();
        let experiment =
            Some(proto::Experiment { time_created_secs: Event::wall_time_now(), hparam_infos, metric_infos });
        self.write_hparams("experiment", &HParamsPluginData { experiment, ..Default::default() })
    }

    /// Records this run's hyperparameters. TensorBoard shows the first that a folder was given.
    pub fn start_trial(&self, trial: &Trial) -> Result<()> {
        let hparams = trial.values.iter().map(|(name, value)| Ok((name.clone(), value.to_proto(name)?)));
        let session_start_info = Some(proto::SessionStartInfo {
            hparams: hparams.collect::<Result<_>>()?,
            group_name: trial.id.clone(),
            start_time_secs: Event::wall_time_now(),
        });
        self.write_hparams("session_start_info", &HParamsPluginData { session_start_info, ..Default::default() })
    }

    /// Records how this run's trial ended, and flushes.
    pub fn end_trial(&self, status: TrialStatus) -> Result<()> {
        let session_end_info =
            Some(proto::SessionEndInfo { status: status as i32, end_time_secs: Event::wall_time_now() });
        self.write_hparams("session_end_info", &HParamsPluginData { session_end_info, ..Default::default() })?;
        self.flush()
    }

    fn write_hparams(&self, kind: &str, data: &HParamsPluginData) -> Result<()> {
        let metadata = SummaryMetadata::for_plugin("hparams", data.encode_to_vec());
        self.write_summary(
            payload::tensor(&format!("_hparams_/{kind}"), &Tensor::zeros::<f32>([0]), Some(metadata))?,
            0,
        )
    }
}
