use std::sync::Mutex;
use std::time::Duration;

use tensorweir::custom::{Kernel, Op};
use tensorweir::lists::TensorList;
use tensorweir::ops::LoopOptions;
use tensorweir::prelude::*;
use tensorweir::{Code, Result, RunOptions};

use crate::sessions;

#[test]
fn a_loop_with_a_branch_inside_counts_collatz_steps() -> Result<()> {
    let g = tensorweir::graph();
    let start = g.placeholder::<i32>("start", []);
    fn step([n, count]: [Output<'_>; 2]) -> [Output<'_>; 2] {
        [ops::cond(ops::equal(n % 2, 0), || n / 2, || n.graph().device("/cpu:1", || 3 * n + 1)), count + 1]
    }
    let collatz =
        |options| ops::while_loop_with(&g, [start, g.constant(0)], |[n, _]| ops::greater(n, 1), step, options)[1];
    let counts = [collatz(LoopOptions::default()), collatz(LoopOptions::default().maximum_iterations(10))];
    for session in sessions(&g)? {
        assert_eq!(session.run(&[start.feed(27)], counts)?, [111, 10].map(Tensor::from));
        assert_eq!(session.run(&[start.feed(1)], counts)?, [0, 0].map(Tensor::from));
    }
    Ok(())
}

#[test]
fn nested_loops_update_a_variable_in_order() -> Result<()> {
    let g = tensorweir::graph();
    let digest = g.variable("digest", 1);
    let done = ops::while_loop(
        &g,
        g.constant(0),
        |i| ops::less(i, 20),
        |i| {
            ops::while_loop(
                &g,
                g.constant(0),
                |j| ops::less(j, i),
                |j| {
                    digest.assign((digest.read() * 31 + j) % 10_007);
                    digest.assign_add(i);
                    j + 1
                },
            );
            i + 1
        },
    );
    let expected =
        (0..20).flat_map(|i| (0..i).map(move |j| (i, j))).fold(1, |digest, (i, j)| (digest * 31 + j) % 10_007 + i);
    for session in sessions(&g)? {
        assert_eq!(session.run(&[], (done, digest))?.1, expected.into());
    }
    Ok(())
}

#[test]
fn a_value_changes_shape_only_with_leave() -> Result<()> {
    let g = tensorweir::graph();
    let doubling = |options| {
        ops::while_loop_with(&g, g.constant([7]), |x| ops::less(ops::size(x), 4), |x| ops::concat(&[x, x], 0), options)
    };
    assert_eq!(Session::new(&g)?.run(&[], doubling(LoopOptions::default().shape(0, [-1])))?, [7; 4].into());
    let error = doubling(LoopOptions::default()).check().unwrap_err();
    assert_eq!(error.message(), "the loop's tensor 0 goes from shape [1] to [2]; LoopOptions::shape lets it change");
    let error =
        ops::while_loop(&g, g.constant(1), |x| ops::less(x, 4), |x| ops::cast(x, DType::F32)).check().unwrap_err();
    assert_eq!(error.message(), "the loop's tensor 0 is int32, but its body gives float32");
    Ok(())
}

#[test]
fn scan_map_and_lists_go_over_any_number_of_rows() -> Result<()> {
    let g = tensorweir::graph();
    let (x, weights) = (g.placeholder::<i32>("x", [-1, 2]), g.placeholder::<i32>("weights", [-1]));
    let totals = ops::scan(&g, x, g.constant([0, 0]), |total, row| total + row);
    let (sums, signs) =
        ops::map_fn(&g, (x, weights), |(row, weight)| (ops::sum(row) * weight, ops::greater(weight, 0)));
    let list = TensorList::empty(&g, DType::I32, []);
    let counted =
        ops::while_loop(&g, list, |list| ops::less(list.len(), ops::size(weights)), |list| list.push(list.len()))
            .stack();
    assert_eq!((totals.shape(), sums.shape()), ([-1, 2].into(), [-1].into()));
    for session in sessions(&g)? {
        let run = |rows: Tensor, factors: &[i32]| {
            session.run(&[x.feed(rows), weights.feed(factors)], [totals, sums, signs, counted])
        };
        let rows = Tensor::from([[1, 2], [3, 4]]);
        assert_eq!(
            run(rows.clone(), &[1, -1])?,
            [[[1, 2], [4, 6]].into(), [3, -7].into(), [true, false].into(), [0, 1].into()]
        );
        assert_eq!(*run(Tensor::zeros::<i32>([0, 2]), &[])?[0].shape(), [0, 2]);
        assert!(run(rows, &[1, 2, 3]).unwrap_err().message().contains("the numbers of rows differ"));
    }
    Ok(())
}

#[test]
fn errors_and_timeouts_name_the_iteration_and_end_the_other_loops() -> Result<()> {
    let g = tensorweir::graph();
    let endless = g.name_scope("endless", || ops::while_loop(&g, g.constant(0), |_| g.constant(true), |i| i + 1));
    let failing = ops::while_loop(&g, g.constant(0), |_| g.constant(true), |i| ops::gather(g.constant([1, 2, 3]), i));
    let sessions = sessions(&g)?;
    for session in &sessions {
        let error = session.run_with(&RunOptions::new().timeout(Duration::from_millis(300)), &[], endless).unwrap_err();
        assert_eq!(error.code(), Code::DeadlineExceeded);
        assert!(error.to_string().contains("\"endless/while/"), "{error}");
        let error = session.run(&[], failing).unwrap_err().to_string();
        assert!(error.ends_with("in iteration 3 of \"while/StatelessWhile\""), "{error}");
    }
    assert_eq!(sessions[1].run(&[], [endless, failing]).unwrap_err().code(), Code::InvalidArgument);
    Ok(())
}

#[test]
fn history_is_kept_only_in_the_runs_that_need_a_gradient() -> Result<()> {
    static MADE: Mutex<Vec<Tensor>> = Mutex::new(Vec::new());
    static MOST_ALIVE: Mutex<usize> = Mutex::new(0);
    static FRESH: Op =
        Op::new("Fresh").outputs(&["y: float32"]).shape(|_| Ok(vec![[100].into()])).only_reads().kernel(|_| {
            Ok(Kernel::single(|_| {
                let (mut made, mut most) = (MADE.lock().unwrap(), MOST_ALIVE.lock().unwrap());
                *most = made.iter().filter(|tensor| tensor.is_shared()).count().max(*most);
                made.push(Tensor::full([100], 1_f32));
                Ok(made[made.len() - 1].clone())
            }))
        });
    let g = tensorweir::graph();
    let x = g.constant(Tensor::full([100], 1_f32));
    let [_, y] = ops::while_loop(
        &g,
        [g.constant(0), x],
        |[i, _]| ops::less(i, 30),
        |[i, y]| [i + 1, y * g.node(&FRESH).output()],
    );
    let slope = gradients(y, &[x])?[0].to_dense();
    let session = Session::new(&g)?;
    session.run(&[], y)?;
    assert_eq!(*MOST_ALIVE.lock().unwrap(), 0);
    assert_eq!(session.run(&[], slope)?, Some(Tensor::full([100], 1_f32)));
    assert_eq!(*MOST_ALIVE.lock().unwrap(), 29);
    Ok(())
}

#[test]
fn a_recurrent_model_trains_and_survives_export_and_freezing() -> Result<()> {
    let g = tensorweir::graph();
    let (x, decay) = (g.placeholder::<f32>("x", [-1]), g.variable("decay", 0_f32));
    let step = |state, input| ops::cond(ops::greater(input, 0), || state * decay + input, || state);
    let states = ops::scan(&g, x, g.constant(0_f32), step).named("states");
    let loss = ops::mean(ops::square(states - [4, 4, 3]));
    g.name_scope("train", || ops::group(&g, [train::GradientDescent::new(0.05).minimize(loss).unwrap()]));
    g.initializer();

    let imported = tensorweir::graph();
    imported.import(&g.to_graph_def()?)?;
    let (session, feeds) = (Session::new(&imported)?, [Feed::named("x", [4_f32, -1.0, 1.0])]);
    session.run(&[], tensorweir::target("init"))?;
    (0..40).try_for_each(|_| session.run(&feeds, tensorweir::target("train/group")))?;
    assert_eq!(format!("{:.3}", session.run(&[], imported.variables()[0])?), "0.500");

    let served = tensorweir::graph();
    served.import(&train::freeze(&session, &[imported.tensor("states")?])?)?;
    assert_eq!(Session::new(&served)?.run(&feeds, "states")?, session.run(&feeds, "states")?);
    Ok(())
}

#[test]
fn a_list_is_read_before_it_is_changed_and_the_read_sees_the_old_item() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<i32>("x", [2]);
    let list = TensorList::from_tensor(x);
    let changed = list.set(0, 9).stack();
    let (early, late) = (list.get(0), list.get(ops::gather(changed, 1)));
    for session in sessions(&g)? {
        let callable = session.prepare(&[x], [changed, early, late])?;
        let ops = callable.placement().into_iter().map(|placement| placement.op).filter(|op| op.ends_with("etItem"));
        assert_eq!(ops.collect::<Vec<_>>(), ["TensorListGetItem", "TensorListSetItem", "TensorListGetItem"]);
        assert_eq!(callable.call(&[[5, 0].into()])?, [[9, 0].into(), 5.into(), 5.into()]);
    }
    Ok(())
}

#[test]
fn two_loops_talk_through_a_queue_on_one_thread_even_after_a_timeout() -> Result<()> {
    let g = tensorweir::graph();
    let queue = tensorweir::queues::Queue::fifo(&g, 1, &[(DType::I32, [].into())]);
    let start = g.constant(0);
    let [_, total] =
        ops::while_loop(&g, [start; 2], |[i, _]| ops::less(i, 50), |[i, total]| [i + 1, total + queue.dequeue()[0]]);
    let producer = ops::while_loop(
        &g,
        start,
        |i| ops::less(i, 50),
        |i| {
            queue.enqueue([i]);
            i + 1
        },
    );
    for session in sessions(&g)? {
        let error = session.run_with(&RunOptions::new().timeout(Duration::from_millis(100)), &[], total).unwrap_err();
        assert_eq!(error.code(), Code::DeadlineExceeded);
        assert_eq!(session.run(&[], [total, producer])?, [1225, 50].map(Tensor::from));
    }
    Ok(())
}
