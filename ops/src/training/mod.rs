//! The ops with which optimizers update a variable and its slots: dense or by rows, resource or reference.

mod kernel;
mod lower;
mod lowered_rules;
mod rows;
mod rules;

pub use kernel::REPEATS_ARE_COPIES;
use kernel::{Rule, update_kernel};

use crate::support::prelude::*;

const UPDATE: Op = Op::new("").stateful().no_gradient();

/// Declares the forms of one update. Its inputs are the variables, then scalars with the gradient among them, and for
/// the sparse forms the indices right after the gradient.
macro_rules! updates {
    ($($name:literal $forms:ident: $rule:ident([$($state:ident),+] $($before:ident)* <$grad:ident> $($after:ident)*)
        $(if $flag:ident = $default:literal)?;)*) => {
        pub(crate) static FAMILY: crate::Family = &[$({
            const RULE: Rule = Rule {
                single: rules::$rule::<f32>,
                double: rules::$rule::<f64>,
                lowered: lowered_rules::$rule,
                variables: &[$(stringify!($state)),+],
                scalars: &[$(stringify!($before),)* $(stringify!($after),)*],
                scalars_before_gradient: <[&str]>::len(&[$(stringify!($before)),*]),
                flag: [$(Some(stringify!($flag)),)? None][0],
            };
            const T: Attr = Attr::dtype("T", DTypes::FLOAT);
            const LOCKING: Attr = Attr::flag("use_locking", false);
            const DENSE: Op = UPDATE
                .attrs(&[T, LOCKING, $(Attr::flag(stringify!($flag), $default))?])
                .shape(|cx| RULE.shape(cx))
                .kernel(|setup| update_kernel(setup, &RULE))
                .lowering_all(|cx| lower::update(cx, &RULE));
            #[allow(dead_code)]
            const SPARSE: Op =
                DENSE.attrs(&[T, LOCKING, Attr::dtype("Tindices", DTypes::INDEX), $(Attr::flag(stringify!($flag), $default))?]);
            updates!(@$forms $name [$($state)+] [$($before)* $grad] [$($after)*])
        }),*];
    };
    (@dense $name:literal $state:tt $before:tt $after:tt) => {
        &[
            &updates!(@form DENSE "Apply" $name "Ref(T)" $state $before [] $after).outputs(&["out: Ref(T)"]),
            &updates!(@form DENSE "ResourceApply" $name "resource" $state $before [] $after),
        ]
    };
    (@all $name:literal $state:tt $before:tt $after:tt) => {
        &[
            &updates!(@form DENSE "Apply" $name "Ref(T)" $state $before [] $after).outputs(&["out: Ref(T)"]),
            &updates!(@form DENSE "ResourceApply" $name "resource" $state $before [] $after),
            &updates!(@form SPARSE "SparseApply" $name "Ref(T)" $state $before ["indices: Tindices"] $after)
                .outputs(&["out: Ref(T)"]),
            &updates!(@form SPARSE "ResourceSparseApply" $name "resource" $state $before ["indices: Tindices"] $after),
        ]
    };
    (@resource $name:literal $state:tt $before:tt $after:tt) => {
        &[
            &updates!(@form DENSE "ResourceApply" $name "resource" $state $before [] $after),
            &updates!(@form SPARSE "ResourceSparseApply" $name "resource" $state $before ["indices: Tindices"] $after),
        ]
    };
    (@dense_resource $name:literal $state:tt $before:tt $after:tt) => {
        &[&updates!(@form DENSE "ResourceApply" $name "resource" $state $before [] $after)]
    };
    (@form $base:ident $prefix:literal $name:literal $handle:literal [$($state:ident)+] [$($before:ident)+]
        [$($indices:literal)?] [$($after:ident)*]) => {
        $base.renamed(concat!($prefix, $name)).inputs(&[
            $(concat!(stringify!($state), ": ", $handle),)+
            $(concat!(stringify!($before), ": T"),)+
            $($indices,)?
            $(concat!(stringify!($after), ": T"),)*
        ])
    };
}

updates! {
    "GradientDescent" dense: gradient_descent([var] alpha <delta>);
    "Momentum" all: momentum([var, accum] lr <grad> momentum) if use_nesterov = false;
    "KerasMomentum" resource: keras_momentum([var, accum] lr <grad> momentum) if use_nesterov = false;
    "Adam" dense: adam([var, m, v] beta1_power beta2_power lr beta1 beta2 epsilon <grad>) if use_nesterov = false;
    "AdamWithAmsgrad" dense_resource: amsgrad([var, m, v, vhat] beta1_power beta2_power lr beta1 beta2 epsilon <grad>);
    "AdaMax" dense: adamax([var, m, v] beta1_power lr beta1 beta2 epsilon <grad>);
    "Adagrad" all: adagrad([var, accum] lr <grad>) if update_slots = true;
    "AdagradV2" all: adagrad([var, accum] lr epsilon <grad>) if update_slots = true;
    "Adadelta" all: adadelta([var, accum, accum_update] lr rho epsilon <grad>);
    "RMSProp" all: rms_prop([var, ms, mom] lr rho momentum epsilon <grad>);
    "CenteredRMSProp" all: centered_rms_prop([var, mg, ms, mom] lr rho momentum epsilon <grad>);
    "Ftrl" all: ftrl([var, accum, linear] <grad> lr l1 l2 lr_power) if multiply_linear_by_lr = false;
    "FtrlV2" all: ftrl([var, accum, linear] <grad> lr l1 l2 l2_shrinkage lr_power) if multiply_linear_by_lr = false;
    "ProximalGradientDescent" all: proximal_descent([var] alpha l1 l2 <delta>);
    "ProximalAdagrad" all: proximal_adagrad([var, accum] lr l1 l2 <grad>);
}
