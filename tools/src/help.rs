//! The examples at the end of each command's help, and `weir completions`.

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

/// A command's help shows those that start with its name.
const EXAMPLES: &[&str] = &[
    "weir demo",
    "weir demo --data fashion-mnist/ --epochs 2 --logdir logs/fashion",
    "weir run exported/1 --feed images=digits.npy",
    "weir run model.pb --feed x=3 --fetch y --untrusted",
    "weir run model.ckpt.meta --steps steps.json --out results/",
    "weir serve --cluster cluster.json --job ps --task 0",
    "weir profile model.pb --feed images=digits.npy --fetch logits",
    "weir freeze exported/1 --out frozen.pb",
    "weir inspect exported/1",
    "weir inspect logs/ --tensor dense/kernel",
    "weir compile exported/1 --tpu v5e:2x4 --batch 128",
    "weir devices",
    "weir devices --target grpc://127.0.0.1:2222",
    "weir plugin install cpu",
    "weir plugin remove cpu",
    "weir ops Conv2D",
    "weir records pack flowers/ --shards 16 --size 192 --out shards/",
    "weir records show shards/train-00000-of-00016.tfrecord",
    "weir completions bash > ~/.local/share/bash-completion/completions/weir",
];
const FIRST_STEPS: &[&str] = &["weir demo", "weir inspect exported/1", "weir run exported/1 --feed images=digits.npy"];

/// The whole command line's description.
pub fn command() -> clap::Command {
    let root = crate::Command::command().mut_subcommands(|command| with_examples(command, "weir"));
    root.after_help(section(FIRST_STEPS.iter().copied()))
}

fn with_examples(command: clap::Command, parent: &str) -> clap::Command {
    let name = format!("{parent} {}", command.get_name());
    let is_own = |example: &&str| format!("{example} ").starts_with(&format!("{name} "));
    let examples = section(EXAMPLES.iter().copied().filter(is_own));
    command.after_help(examples).mut_subcommands(|inner| with_examples(inner, &name))
}

fn section<'a>(examples: impl Iterator<Item = &'a str>) -> String {
    examples.fold("Examples:".to_owned(), |text, example| format!("{text}\n  {example}"))
}

/// Print a script that lets your shell complete commands and flags
#[derive(clap::Args)]
pub struct Completions {
    /// The shell that is to read the script
    shell: Shell,
}

pub fn print_completions(arguments: &Completions) -> ExitCode {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command(), "weir", &mut script);
    _ = std::io::stdout().write_all(&script);
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_commands(command: &clap::Command, name: String) -> Vec<(String, &clap::Command)> {
        let inner = command.get_subcommands().filter(|inner| inner.get_name() != "help");
        let inner = inner.flat_map(|inner| all_commands(inner, format!("{name} {}", inner.get_name())));
        [vec![(name.clone(), command)], inner.collect()].concat()
    }

    #[test]
    fn every_command_has_examples_that_parse_and_every_flag_has_help() {
        for (name, own) in all_commands(&command(), "weir".into()) {
            let help = own.get_after_help().unwrap().to_string();
            assert!(own.get_about().is_some() && help.lines().count() > 1, "{name} lacks a summary or an example");
            for example in help.lines().skip(1) {
                command().try_get_matches_from(example.split_whitespace().take_while(|word| *word != ">")).unwrap();
            }
            for argument in own.get_arguments().filter(|argument| !argument.is_hide_set()) {
                assert!(argument.get_help().is_some(), "{name} does not explain {argument}");
            }
        }
    }

    #[test]
    fn the_flags_are_those_that_were_promised() {
        let (mut root, mut listed) = (command(), String::new());
        root.build();
        for (name, own) in all_commands(&root, "weir".into()) {
            for argument in
                own.get_arguments().filter(|argument| !argument.is_hide_set() && argument.get_id() != "help")
            {
                let part = |label: &str, values: Vec<String>| match argument.get_action().takes_values()
                    && !values.is_empty()
                {
                    true => format!(" {label} {}", values.join(", ")),
                    false => String::new(),
                };
                let choices =
                    part("of", argument.get_possible_values().iter().map(|it| it.get_name().into()).collect());
                let default =
                    part("default", argument.get_default_values().iter().map(|it| it.display().to_string()).collect());
                let need = if argument.is_required_set() { " required" } else { "" };
                listed += &format!("{name} {argument}{choices}{default}{need}\n");
            }
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/flags.txt");
        if std::env::var_os("WEIR_UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(path, &listed).unwrap();
        }
        let promised = std::fs::read_to_string(path).unwrap();
        let only_in = |one: &str, other: &str| {
            Vec::from_iter(one.lines().filter(|line| !other.lines().any(|it| it == *line)).map(str::to_owned))
        };
        assert_eq!(only_in(&promised, &listed), [""; 0], "these promises are broken");
        assert_eq!(only_in(&listed, &promised), [""; 0], "to promise these, set WEIR_UPDATE_SNAPSHOTS");
    }
}
