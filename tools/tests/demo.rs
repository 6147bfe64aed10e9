//! `weir demo` on a small made-up data set.

use std::fs;
use std::path::Path;
use std::process::Command;

use tensorweir::prelude::*;

const SIDE: usize = 8;

/// Each image has one bright row, and its label says which.
fn write_data(folder: &Path, count: usize) {
    fs::create_dir_all(folder).unwrap();
    let labels: Vec<u8> = (0..count).map(|index| (index % 4) as u8).collect();
    let pixel = |index: usize| {
        if index / SIDE % SIDE == 2 * usize::from(labels[index / SIDE / SIDE]) { 255 } else { (index % 50) as u8 }
    };
    let pixels: Vec<u8> = (0..count * SIDE * SIDE).map(pixel).collect();
    let write = |name: String, shape: &[usize], values: &[u8]| {
        let sizes: Vec<u8> = shape.iter().flat_map(|&size| (size as u32).to_be_bytes()).collect();
        fs::write(folder.join(name), [&[0, 0, 8, shape.len() as u8], &sizes[..], values].concat()).unwrap();
    };
    for part in ["train", "t10k"] {
        write(format!("{part}-images-idx3-ubyte"), &[count, SIDE, SIDE], &pixels);
        write(format!("{part}-labels.idx1-ubyte"), &[count], &labels);
    }
}

fn demo(folder: &Path, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
    command.arg("demo").args(flags.split(' ')).current_dir(folder);
    command
}

fn finish(mut command: Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn it_learns_exports_a_model_and_refuses_to_resume_on_other_data() -> tensorweir::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_data(&folder.join("rows"), 250);
    let (status, text) = finish(demo(folder, "--data rows --epochs 4"));
    assert!(status == 0 && text.ends_with("test accuracy 1.0000\n") && text.contains("tensorboard --logdir"), "{text}");

    let g = tensorweir::graph();
    g.import(&GraphDef::read(folder.join("logs/rows/model.pb"))?)?;
    let image = Tensor::build([1, SIDE, SIDE, 1], |cells: &mut [f32]| {
        cells.fill(0.1);
        cells[4 * SIDE..5 * SIDE].fill(1.0);
    })?;
    assert_eq!(
        Session::new(&g)?.run(&[Feed::named("images", image)], ops::argmax(g.tensor("logits")?, 1))?,
        [2_i64].into()
    );

    assert!(finish(demo(folder, "--data rows --epochs 4")).1.contains("the 4 epochs are done"));
    write_data(&folder.join("rows"), 251);
    assert!(finish(demo(folder, "--data rows")).1.contains("trained on other data"));
    fs::remove_file(folder.join("rows/t10k-images-idx3-ubyte")).unwrap();
    let (status, text) = finish(demo(folder, "--data rows"));
    assert!(status == 1 && text.contains("has no file t10k-images-idx3-ubyte"), "{text}");
    Ok(())
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_and_the_resumed_run_ends_with_the_same_bits() {
    use std::io::{BufRead, BufReader};

    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_data(&folder.join("rows"), 1000);
    let mut child =
        demo(folder, "--data rows --epochs 4 --logdir stopped").stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.starts_with("epoch 1/")).unwrap();
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    let last = lines.last().unwrap();
    // On a very fast machine the training may be over before the signal arrives.
    let code = child.wait().unwrap().code();
    assert!((code == Some(130) && last.starts_with("stopped and saved")) || code == Some(0), "{code:?} {last}");

    assert!(finish(demo(folder, "--data rows --epochs 4 --logdir stopped")).1.starts_with("resuming from"));
    assert_eq!(finish(demo(folder, "--data rows --epochs 4 --logdir whole")).0, 0);
    let model = |run: &str| fs::read(folder.join(run).join("model.pb")).unwrap();
    assert!(model("stopped") == model("whole"));
}

#[cfg(target_os = "linux")]
mod on_a_cluster {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::CommandExt;
    use std::process::Stdio;

    use super::*;

    const MODES: [&str; 2] = ["--data rows --ps 2 --workers 2", "--data rows --ps 2 --workers 2 --sync"];

    /// How many of the four processes that the launcher has announced still run. A zombie has no program.
    fn tasks_alive(text: &str) -> usize {
        let ids = text.lines().filter_map(|line| line.split_once(" is process ")?.1.split(' ').next());
        let ids: Vec<_> = ids.collect();
        assert_eq!(ids.len(), 4, "{text}");
        ids.iter().filter(|id| fs::read_link(format!("/proc/{id}/exe")).is_ok()).count()
    }

    /// Signals the launcher's process group after the first epoch, as a terminal does.
    fn interrupt(folder: &Path, flags: &str, signal: &str) -> (Option<i32>, String) {
        let mut command = demo(folder, &format!("{flags} --epochs 1000"));
        let mut child = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        while !text.contains("\nepoch ") {
            assert_ne!(output.read_line(&mut text).unwrap(), 0, "{text}");
        }
        let running = tasks_alive(&text);
        assert!(
            Command::new("sh").args(["-c", &format!("kill -{signal} -{}", child.id())]).status().unwrap().success()
        );
        while output.read_line(&mut text).unwrap() > 0 {}
        assert_eq!(running, 4);
        (child.wait().unwrap().code(), text)
    }

    fn folder_with_data() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        write_data(&folder.path().join("rows"), 500);
        folder
    }

    #[test]
    fn it_learns_and_leaves_no_process() {
        for flags in MODES {
            let folder = folder_with_data();
            let (status, text) = finish(demo(folder.path(), &format!("{flags} --epochs 8")));
            assert!(status == 0 && text.ends_with("test accuracy 1.0000\n"), "{flags}: {text}");
            assert_eq!(tasks_alive(&text), 0);
            let trace = fs::read_to_string(folder.path().join("logs/rows/trace.json")).unwrap();
            for task in ["ps/replica:0/task:0", "ps/replica:0/task:1", "worker/replica:0/task:0"] {
                assert!(trace.contains(task), "{flags}: the trace lacks {task}");
            }
        }
    }

    #[test]
    fn ctrl_c_saves_and_leaves_no_process() -> tensorweir::Result<()> {
        for flags in MODES {
            let folder = folder_with_data();
            let (code, text) = interrupt(folder.path(), flags, "INT");
            assert!(code == Some(130) && text.contains("stopped and saved"), "{flags}: {code:?} {text}");
            assert_eq!(tasks_alive(&text), 0);
            let saved = train::load_checkpoint(train::latest_checkpoint(folder.path().join("logs/rows"))?.unwrap())?;
            assert!(saved.tensor("global_step")?.scalar::<i64>()? >= 5);
        }
        Ok(())
    }

    #[test]
    fn the_tasks_of_a_killed_launcher_end_by_themselves() {
        let folder = folder_with_data();
        let (code, text) = interrupt(folder.path(), MODES[1], "KILL");
        let are_gone = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            tasks_alive(&text) == 0
        };
        assert!(code.is_none() && (0..9000).any(are_gone), "{text}");
    }
}

fn it_trains_resumes_and_refuses_other_checkpoints(strategy: &str, name: &str) {
    let folder = tempfile::tempdir().unwrap();
    write_data(&folder.path().join("rows"), 250);
    let run = |flags: &str| finish(demo(folder.path(), &format!("--data rows --epochs {flags}")));
    let (status, text) = run(&format!("3 --strategy {strategy}"));
    assert!(status == 0 && text.contains(name) && text.contains("epoch 3/3: 4 steps"), "{text}");
    let (status, text) = run(&format!("8 --strategy {strategy}"));
    assert!(status == 0 && text.contains("test accuracy 1.0000") && !text.contains("epoch 3/8"), "{text}");
    assert!(GraphDef::read(folder.path().join("logs/rows/model.pb")).is_ok());
    assert!(run("9").1.contains("choose another --logdir"));
    assert_eq!(run("1 --logdir plain").0, 0);
    assert!(run(&format!("2 --logdir plain --strategy {strategy}")).1.contains("without --strategy"));
}

#[test]
fn mirrored() {
    it_trains_resumes_and_refuses_other_checkpoints("mirrored", "2 replicas on CPU");
}

#[test]
#[ignore = "needs the CPU plugin"]
fn emulated_tpu() {
    it_trains_resumes_and_refuses_other_checkpoints("tpu-emulated", "8 replicas on TPU (emulated)");
}
