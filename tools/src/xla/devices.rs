//! `weir devices`: the plugins and devices that there are.

use std::process::ExitCode;

use clap::ValueEnum;
use tensorweir::Result;
use tensorweir::distributed::{ConnectOptions, list_devices};
use tensorweir::xla::Plugin;

use super::AcceleratorKind;

/// List this machine's XLA plugins and devices, or the devices of a cluster
#[derive(clap::Args)]
pub struct Arguments {
    /// Ask the task at this address, such as grpc://10.0.0.7:2222
    #[arg(long, value_name = "ADDRESS")]
    target: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    if let Some(target) = &arguments.target {
        list_devices(target, &ConnectOptions::new())?.iter().for_each(|device| say!("{device}"));
        return Ok(ExitCode::SUCCESS);
    }
    say!("Plugins");
    for plugin in Plugin::ALL {
        say!(
            "  {plugin:4}  {}",
            plugin.path().map_or_else(|error| error.message().to_owned(), |path| path.display().to_string())
        );
    }
    say!("\nAlways there\n  /device:CPU:0");
    for &kind in AcceleratorKind::value_variants() {
        let (name, opened) = (kind.to_possible_value(), kind.open());
        say!("\nWith --accelerator {}", name.as_ref().map_or("", |name| name.get_name()));
        match opened {
            Ok(accelerator) => {
                let cores = accelerator.topology().cores().iter().enumerate();
                cores.for_each(|(index, core)| say!("  /device:{}:{index} ({core})", accelerator.device_type()));
            }
            Err(error) => say!("  none: {}", error.message()),
        }
    }
    Ok(ExitCode::SUCCESS)
}
