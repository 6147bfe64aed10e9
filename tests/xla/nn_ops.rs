//! The lowerings of network layers and image ops.

use super::cases::*;
use super::*;

#[test]
#[ignore = "needs the CPU plugin"]
fn convolutions() {
    check_both_forms(|c| {
        let depthwise = "DepthwiseConv2dNative";
        for (op, filter) in
            [("Conv2D", [3, 2, 4, 3]), ("Conv2D", [2, 3, 2, 6]), (depthwise, [3, 2, 4, 1]), (depthwise, [2, 2, 4, 2])]
        {
            let (x, w) = (c.any(&[2, 8, 7, 4]), c.any(&filter));
            c.layer(op, &[x, w], attrs![strides = [1, 2, 3, 1], padding = "SAME"]);
            c.layer(op, &[x, w], attrs![strides = [1, 2, 2, 1], dilations = [1, 2, 1, 1], padding = "VALID"]);
            let amounts = [0, 0, 0, 0, 4, 0, 1, 3];
            let explicit =
                attrs![strides = [1, 1, 1, 2], padding = "EXPLICIT", explicit_paddings = amounts, data_format = "NCHW"];
            c.layer(op, &[c.any(&[2, 4, 5, 4]), w], explicit);
        }
        let halves = [c.any(&[1, 5, 5, 2]), c.any(&[3, 3, 2, 2])].map(|x| ops::cast(x, DType::BF16));
        for op in ["Conv2D", depthwise] {
            c.layer(op, &halves, attrs![strides = [1; 4], padding = "SAME"]);
        }
        let volume = [c.any(&[2, 4, 5, 4, 2]), c.any(&[2, 3, 2, 2, 3])];
        c.layer("Conv3D", &volume, attrs![strides = [1, 2, 1, 2, 1], dilations = [1, 1, 2, 1, 1], padding = "SAME"]);
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn the_first_of_equal_maxima_wins_on_a_cpu() {
    check(|c| {
        let (nan, low) = (f32::NAN, f32::NEG_INFINITY);
        let odd = [low, low, 1.0, low, low, nan, 3.0, nan, nan, nan, 2.0, 2.0, 0.0, 5.0, 1.0];
        for size in [[1, 3, 2, 1], [1, 9, 40, 1]] {
            let window = attrs![ksize = size, strides = [1, 2, 1, 1], padding = "SAME"];
            for x in [c.any(&[2, 5, 4, 3]), c.fed(Tensor::from_slice([1, 5, 3, 1], &odd).unwrap())] {
                c.layer("MaxPoolWithArgmax", &[x], window);
                c.layer("MaxPool", &[x], window);
            }
        }
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn pooling() {
    check_both_forms(|c| {
        let windows = [
            ([1, 2, 2, 1], [1, 2, 2, 1], "VALID", "NHWC"),
            ([1, 3, 3, 1], [1, 2, 1, 1], "SAME", "NHWC"),
            ([1, 1, 2, 3], [1, 1, 3, 3], "SAME", "NCHW"),
            ([1, 9, 40, 1], [1, 1, 2, 1], "SAME", "NHWC"),
            ([1, 1, 1, 2], [1, 1, 1, 2], "VALID", "NHWC"),
        ];
        for (size, strides, padding, format) in windows {
            let x = c.distinct(&[2, 7, 9, 4]);
            let window = attrs![ksize = size, strides = strides, padding = padding, data_format = format];
            c.layer("AvgPool", &[x], window);
            c.layer("MaxPool", &[x], window);
            c.plain("MaxPoolGradGrad", &[x, c.plain("MaxPool", &[x], window)[0], c.any(&[2, 7, 9, 4])], window);
        }
        c.layer(
            "MaxPool",
            &[c.distinct(&[2, 5, 4, 3])],
            attrs![ksize = [1, 3, 2, 1], strides = [1, 2, 1, 1], padding = "SAME"],
        );
        for op in ["MaxPool3D", "AvgPool3D"] {
            c.layer(
                op,
                &[c.distinct(&[1, 4, 5, 3, 2])],
                attrs![ksize = [1, 2, 3, 2, 1], strides = [1, 2, 2, 1, 1], padding = "SAME"],
            );
        }
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn patches_and_dilation() {
    check(|c| {
        for (padding, strides, rates) in [("SAME", [1, 2, 1, 1], [1, 1, 2, 1]), ("VALID", [1, 2, 3, 1], [1; 4])] {
            let (x, sizes) = (c.any(&[2, 6, 7, 2]), [1, 2, 3, 1]);
            c.plain(
                "ExtractImagePatches",
                &[x],
                attrs![ksizes = sizes, strides = strides, rates = rates, padding = padding],
            );
            c.layer("Dilation2D", &[x, c.any(&[2, 3, 2])], attrs![strides = strides, rates = rates, padding = padding]);
        }
        let wide = [c.any(&[1, 2, 75, 2]), c.any(&[1, 70, 2])];
        c.layer("Dilation2D", &wide, attrs![strides = [1, 1, 2, 1], rates = [1; 4], padding = "SAME"]);
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn normalization_and_losses() {
    check(|c| {
        let x = c.any(&[2, 3, 4, 3]);
        for (is_training, format) in [(true, "NHWC"), (true, "NCHW"), (false, "NCHW")] {
            let inputs = [x, c.any(&[3]), c.any(&[3]), c.any(&[3]), c.fed([1f32, 2.0, 0.5])];
            let how = attrs![is_training = is_training, data_format = format, exponential_avg_factor = 0.25f32];
            c.layer("FusedBatchNormV3", &inputs, how);
            c.layer("BiasAdd", &inputs[..2], attrs![data_format = format]);
        }
        c.layer("LRN", &[x], attrs![depth_radius = 1, beta = 0.75f32]);
        let logits = c.any(&[3, 5]);
        c.layer("SoftmaxCrossEntropyWithLogits", &[logits, c.any(&[1, 5])], &[]);
        c.layer("SparseSoftmaxCrossEntropyWithLogits", &[logits * 100.0, c.fed([4, 0, 2])], &[]);
        c.plain("ReluGrad", &[c.fed([f32::INFINITY, f32::NAN, 1.0]), c.fed([-1f32, 0.0, 1.0])], &[]);
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn resizing() {
    check(|c| {
        let x = c.any(&[2, 4, 30, 2]);
        for (size, aligns, centers) in [([8, 2], false, true), ([7, 11], true, false), ([2, 60], false, false)] {
            let size = c.g.constant(size);
            for op in ["ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"] {
                c.layer(op, &[x, size], attrs![align_corners = aligns, half_pixel_centers = centers]);
            }
            c.plain("ResizeArea", &[x, size], attrs![align_corners = aligns]);
        }
        let (scale, shift) = (c.g.constant([1.5f32, 0.3]), c.g.constant([2f32, -0.5]));
        c.layer("ScaleAndTranslate", &[x, c.g.constant([6, 9]), scale, shift], &[]);
        let boxes = c.fed([[0f32, 0.0, 1.0, 1.0], [0.9, 0.23, 0.1, 0.71], [-0.3, 0.5, 0.6, 1.4]]);
        for (size, method) in [([4, 8], "bilinear"), ([1, 3], "bilinear"), ([3, 4], "nearest")] {
            let inputs = [x, boxes, c.fed([1, 0, 1]), c.g.constant(size)];
            c.layer("CropAndResize", &inputs, attrs![method = method, extrapolation_value = 7f32]);
        }
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn colours_and_suppression() {
    check(|c| {
        let images = ops::abs(c.any(&[2, 3, 4, 3])) / 2.0;
        c.plain("HSVToRGB", &c.plain("RGBToHSV", &[images], &[]), &[]);
        for op in ["AdjustHue", "AdjustSaturation", "AdjustContrastv2"] {
            c.plain(op, &[images, c.fed(if op == "AdjustHue" { -0.3f32 } else { 1.7 })], &[]);
        }
        let (overlap, least) = (c.fed(0.21f32), c.fed(-1.1f32));
        let lists = [c.any(&[12, 4]), c.any(&[12]), c.g.constant(14), overlap, least];
        c.plain("NonMaxSuppressionV4", &lists, attrs![pad_to_max_output_size = true]);
        c.plain("NonMaxSuppressionV5", &[&lists[..], &[c.fed(0.5f32)]].concat(), attrs![pad_to_max_output_size = true]);
        for (box_classes, total) in [(1, 5), (3, 20)] {
            let limits = [c.g.constant(4), c.g.constant(total), overlap, least];
            let tables = [c.any(&[2, 9, box_classes, 4]), c.any(&[2, 9, 3])];
            c.plain("CombinedNonMaxSuppression", &[&tables[..], &limits].concat(), &[]);
        }
    });
}

#[test]
#[ignore = "needs the CPU plugin"]
fn fused_ops() {
    check(|c| {
        let (x, [a, b], variance) = (c.any(&[2, 4, 4, 3]), [c.any(&[3]), c.any(&[3])], c.fed([1f32, 2.0, 0.5]));
        let fused = |op: &str, operands: [_; 2], arguments: &[_], names: [&str; 2]| {
            let node =
                c.g.node_of(op).named("fused").input(operands[0]).input(operands[1]).inputs(arguments.iter().copied());
            node.attr("num_args", arguments.len()).attr("fused_ops", names)
        };
        let convolutions = [
            fused("_FusedConv2D", [x, c.any(&[2, 2, 3, 3])], &[a, b, a, variance], ["FusedBatchNorm", "LeakyRelu"])
                .inputs([x; 0]),
            fused("_FusedDepthwiseConv2dNative", [x, c.any(&[2, 2, 3, 1])], &[a], ["BiasAdd", "_FusedHardSwish"]),
        ];
        let mut outputs =
            Vec::from(convolutions.map(|node| node.attr("strides", [1; 4]).attr("padding", "SAME").output()));
        outputs.push(fused("_FusedMatMul", [c.any(&[2, 5]), c.any(&[5, 3])], &[a], ["BiasAdd", "GeluExact"]).output());
        let norm = [x, a, b, a, variance]
            .into_iter()
            .fold(c.g.node_of("_FusedBatchNormEx").named("norm"), |node, x| node.input(x));
        outputs.extend(norm.inputs([x]).attr("activation_mode", "Relu").all_outputs());
        outputs.into_iter().for_each(|output| c.keep(output));
        c.plain("_MklLayerNorm", &[x, a, b], &[]);
        c.plain("_MklFusedInstanceNorm", &[x, a, b], attrs![reduction_axes = [1, 2], fused_ops = ["Relu"]]);
        c.plain("_UnaryOpsComposition", &[x], attrs![op_names = ["Abs", "Sqrt", "Tanh"]]);
    });
}
