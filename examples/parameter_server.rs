//! Trains a perceptron on handwritten digits, on a cluster. Every task runs this program, and learns from `TF_CONFIG`
//! or Slurm whether it is a parameter server or a worker. `docs/schedulers.md` shows how to start them.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tensorweir::custom::{ensure, error};
use tensorweir::distributed::{ClusterTask, ConnectOptions, ServerOptions, connect_with};
use tensorweir::prelude::*;
use tensorweir::summary::FileWriter;
use tensorweir::train::{Every, MonitorOptions, MonitoredSession, NanHook, StopAtStepHook, SummaryHook, SyncReplicas};
use tensorweir::{Code, Result};

const BATCH: usize = 100;

/// One task of a cluster with the jobs "ps" and "worker"
#[derive(Parser)]
struct Arguments {
    /// The folder for checkpoints and TensorBoard, which every task must see at this path
    #[arg(long)]
    logdir: PathBuf,
    /// A folder with the four gzipped IDX files of MNIST
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/data"))]
    data: PathBuf,
    /// Stop at this global step
    #[arg(long, default_value_t = 1000)]
    steps: i64,
    /// Average the workers' gradients, instead of letting each update on its own
    #[arg(long)]
    sync: bool,
    /// Take the cluster from the srun step, and not from TF_CONFIG
    #[arg(long, num_args = 2, value_names = ["PS", "WORKERS"])]
    slurm: Vec<u32>,
    /// The port of the first task on each Slurm node
    #[arg(long, default_value_t = 8888)]
    first_port: u16,
    /// Listen here instead of at the task's address in the cluster
    #[arg(long, value_name = "HOST:PORT")]
    bind: Option<String>,
    /// A file with the secret that all tasks share
    #[arg(long)]
    token_file: Option<PathBuf>,
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn run(arguments: &Arguments) -> Result<()> {
    let task = match arguments.slurm[..] {
        [ps, workers] => ClusterTask::from_slurm(&[("ps", ps), ("worker", workers)], arguments.first_port)?,
        _ => ClusterTask::from_tf_config()?,
    };
    ensure!(task.cluster().jobs().eq(["ps", "worker"]), InvalidArgument, "the cluster's jobs must be ps and worker");
    tensorweir::io::storage::create_folder(&arguments.logdir)?;
    let mut serving =
        arguments.bind.iter().fold(ServerOptions::new().allow_path(&arguments.logdir), ServerOptions::bind);
    // A session needs only the tasks that its filters admit, so no worker has to wait for another.
    let mut connecting = ConnectOptions::new().device_filter(task.device());
    if let Some(file) = &arguments.token_file {
        let token = std::fs::read_to_string(file).map_err(|cause| error!(NotFound, "{}: {cause}", file.display()))?;
        (serving, connecting) = (serving.token(token.trim()), connecting.token(token.trim()));
    }
    let server = task.start(&serving)?;
    println!("{} is at {}", task.device(), server.target());
    // Its public name may not be known yet, but a task can always reach its own socket.
    let master = server.address().to_string();
    if task.job() == "ps" {
        return wait_for_workers(&task, &master, &connecting);
    }
    train(arguments, &task, &master, &connecting.clone().device_filter("/job:ps"))?;
    take_leave(&task, &connecting)
}

fn train(arguments: &Arguments, task: &ClusterTask, master: &str, connecting: &ConnectOptions) -> Result<()> {
    let [servers, workers] = ["ps", "worker"].map(|job| task.cluster().tasks(job).len());
    let (g, worker) = (tensorweir::graph(), task.number() as usize);
    let setter = train::replica_device_setter(servers, &task.device()).strategy(train::PsStrategy::BySize);
    let model = setter.scope(&g, || Model::new(&g));

    let mut options = MonitorOptions::new()
        .chief(task.is_chief())
        .checkpoint_dir(&arguments.logdir)
        .save_every(Every::Steps(100))
        .hook(StopAtStepHook::new(arguments.steps))
        .hook(NanHook::new(model.loss)?);
    let adam = train::Adam::new(0.002);
    let update = if arguments.sync {
        let replicas = SyncReplicas::new(adam, worker, workers);
        let update = setter.scope(&g, || replicas.minimize(model.loss))?;
        options = options.hook(replicas.hook()?);
        update
    } else {
        setter.scope(&g, || adam.minimize(model.loss).map(train::count_step))?
    };
    if task.is_chief() {
        let (loss, writer) = (summary::scalar("loss", model.loss), FileWriter::new(&arguments.logdir)?);
        options = options.hook(SummaryHook::new(loss, writer, Every::Steps(10))?);
    }

    let (images, labels) = digits(arguments, "train")?;
    ensure!(labels.len() >= BATCH, InvalidArgument, "there are fewer than {BATCH} training images");
    // The workers take the batches in turn.
    let mut batches = (0..labels.len() / BATCH).cycle().skip(worker).step_by(workers);
    let mut session = MonitoredSession::with_sessions(&g, options, || connect_with(master, &g, connecting))?;
    println!("{} starts at step {}", task.device(), session.step());
    while let (false, Some(batch)) = (session.should_stop(), batches.next()) {
        let rows = batch * BATCH..(batch + 1) * BATCH;
        let feeds = [model.images.feed(images.rows(rows.clone())?), model.labels.feed(labels.rows(rows)?)];
        session.run(&feeds, update)?;
    }
    let (step, session) = (session.step(), session.close()?);
    if task.is_chief() {
        let (images, labels) = digits(arguments, "t10k")?;
        let accuracy = session.run(&[model.images.feed(images), model.labels.feed(labels)], model.accuracy)?;
        println!("step {step}: test accuracy {accuracy:.4}");
    }
    Ok(())
}

struct Model<'g> {
    images: Output<'g>,
    labels: Output<'g>,
    loss: Output<'g>,
    accuracy: Output<'g>,
}

impl<'g> Model<'g> {
    fn new(g: &'g Graph) -> Model<'g> {
        let dense = |name, x: Output<'g>, inputs: usize, units: usize| {
            g.variable_scope(name, || {
                let kernel = g.get_variable::<f32>("kernel", [inputs, units], Initializer::glorot_uniform());
                ops::matmul(x, kernel) + g.get_variable::<f32>("bias", [units], Initializer::zeros())
            })
        };
        let (images, labels) = (g.placeholder::<u8>("images", [-1, 28, 28]), g.placeholder::<i64>("labels", [-1]));
        let pixels = ops::cast(ops::reshape(images, [-1, 784]), DType::F32) / 255.0;
        let logits = dense("output", nn::relu(dense("hidden", pixels, 784, 128)), 128, 10);
        let loss = ops::mean(nn::sparse_softmax_cross_entropy(logits, labels));
        let accuracy = ops::mean(ops::cast(ops::equal(ops::argmax(logits, 1), labels), DType::F32));
        Model { images, labels, loss, accuracy }
    }
}

fn digits(arguments: &Arguments, part: &str) -> Result<(Tensor, Tensor)> {
    let read = |kind| tensorweir::io::idx::read(arguments.data.join(format!("{part}-{kind}-ubyte.gz")));
    Ok((read("images-idx3")?, read("labels-idx1")?.convert(DType::I64)?))
}

/// A scheduler's job is over only when the servers have ended too. So a worker that is done sets this on each.
fn farewell(g: &Graph, worker: u32) -> Variable<'_> {
    g.variable(&format!("farewell_of_worker_{worker}"), true)
}

fn take_leave(task: &ClusterTask, connecting: &ConnectOptions) -> Result<()> {
    let g = tensorweir::graph();
    farewell(&g, task.number());
    for (_, address) in task.cluster().tasks("ps") {
        // A node that asks for no device goes to the master, which here is the server.
        match connect_with(address, &g, connecting).and_then(|session| session.run(&[], g.initializer())) {
            // The server may end before it has answered.
            Err(error) if error.code() == Code::Unavailable => {}
            outcome => outcome?,
        }
    }
    Ok(())
}

fn wait_for_workers(task: &ClusterTask, master: &str, connecting: &ConnectOptions) -> Result<()> {
    let (g, workers) = (tensorweir::graph(), task.cluster().tasks("worker"));
    let have_left: Vec<_> = workers.iter().map(|&(worker, _)| farewell(&g, worker).is_initialized()).collect();
    let session = connect_with(master, &g, connecting)?;
    while session.run(&[], &have_left)?.contains(&false.into()) {
        std::thread::sleep(Duration::from_millis(500));
    }
    Ok(())
}
