#[cfg(feature = "image-codecs")]
mod codecs;
mod detections;
mod jpeg;

use tensorweir::image::{CropOptions, PixelGrid, ResizeMethod, ResizeOptions, SuppressionOptions};
use tensorweir::prelude::*;
use tensorweir::{Code, image};

use crate::gradient_check::{GradientCheck, any, between};
use crate::harness::{assert_close, eval, eval_all, failure, numbers, opaque};

const ROW: [[[u8; 1]; 3]; 1] = [[[0], [6], [18]]];
const GRIDS: [PixelGrid; 3] = [PixelGrid::HalfPixel, PixelGrid::AlignCorners, PixelGrid::TopLeft];

fn scale<'g>(images: Output<'g>, size: [i32; 2], scale: [f32; 2], filter: &str) -> Output<'g> {
    let node = images.graph().node_of("ScaleAndTranslate").input(images).input(size).input(scale).input([0, 0]);
    node.attr("kernel_type", filter).output()
}

pub fn gradient_cases(check: &mut GradientCheck) {
    let images = [any([2, 3, 2, 2]).f32()];
    for method in [ResizeMethod::Bilinear, ResizeMethod::Nearest, ResizeMethod::Bicubic] {
        for grid in GRIDS {
            let options = ResizeOptions::default().method(method).grid(grid);
            check.first_order(&images, |x| image::resize_with(x[0], [2, 5], options));
        }
    }
    check.first_order(&images, |x| scale(x[0], [2, 3], [0.7, 1.5], "lanczos3"));
    for size in [[2, 3], [1, 1]] {
        check.first_order(&[any([2, 2, 2, 2]).f32(), between([2, 4], 0.1, 0.9).f32()], |x| {
            image::crop_and_resize(x[0], x[1], [1, 0], size)
        });
    }
    let nearest = CropOptions::default().method(ResizeMethod::Nearest);
    check.first_order(&images, |x| image::crop_and_resize_with(x[0], [[0.1, -0.5, 0.9, 1.0]], [1], [3, 3], nearest));
    check.first_order(&[between([8, 3], 0.1, 1.0)], |x| image::rgb_to_hsv(x[0]));
    check.first_order(&[images[0].clone(), any([]).f32()], |x| image::adjust_contrast(x[0], x[1]));
}

#[test]
fn gradients_match_finite_differences() {
    GradientCheck::run(gradient_cases);
}

#[test]
fn each_grid_places_pixels_its_own_way() {
    let resized = |method, grid, width: i32| {
        let options = ResizeOptions::default().method(method).grid(grid);
        numbers(&eval(|g| image::resize_with(g.constant(ROW), [1, width], options)))
    };
    assert_eq!(GRIDS.map(|grid| resized(ResizeMethod::Bilinear, grid, 2)), [[1.5, 15.0], [0.0, 18.0], [0.0, 12.0]]);
    assert_eq!(GRIDS.map(|grid| resized(ResizeMethod::Nearest, grid, 2)), [[0.0, 18.0], [0.0, 18.0], [0.0, 6.0]]);
    assert_eq!(resized(ResizeMethod::Bicubic, PixelGrid::AlignCorners, 5), [0.0, 1.875, 6.0, 12.5625, 18.0]);
    assert_close(&resized(ResizeMethod::Area, PixelGrid::HalfPixel, 2).into(), [2, 14], 1e-6);
}

#[test]
fn flat_images_stay_flat() {
    let flat = Tensor::full([2, 37, 41, 3], 255u8);
    assert_eq!(eval(|g| image::resize(g.constant(&flat), [100, 23])), Tensor::full([2, 100, 23, 3], 255f32));
    for filter in ["lanczos1", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"] {
        let scaled = eval(|g| scale(g.constant(&flat), [74, 10], [2.0, 0.25], filter));
        assert_close(&scaled, Tensor::full([2, 74, 10, 3], 255), 1e-5);
    }
}

#[test]
fn crops_flip_and_extrapolate() {
    let (boxes, options) =
        ([[0.0, 1.0, 0.0, 0.5], [0.0, 0.5, 0.0, 1.5]], CropOptions::default().extrapolation_value(-1.0));
    let crops = eval(|g| image::crop_and_resize_with(g.constant([ROW]), boxes, [0, 0], [1, 3], options));
    assert_eq!(numbers(&crops), [18.0, 12.0, 6.0, 6.0, 18.0, -1.0]);
    assert_eq!(failure(|g| image::crop_and_resize(g.constant([ROW]), boxes, [0, 1], [1, 3])).code(), Code::OutOfRange);
}

#[test]
fn suppression_drops_or_demotes_overlapping_boxes() {
    // The first two overlap by three fifths, and the first has its corners swapped.
    let (boxes, scores) = ([[1f32, 4.0, 0.0, 0.0], [0.0, 1.0, 1.0, 5.0], [7.0, 7.0, 8.0, 8.0]], [0.8, 0.9, 0.7]);
    let hard = |most: i32, overlap: f32| eval(|g| image::non_max_suppression(g.constant(boxes), scores, most, overlap));
    assert_eq!([hard(9, 0.5), hard(9, 0.7), hard(1, 0.7)], [[1, 2].into(), [1, 0, 2].into(), [1].into()]);
    let options = SuppressionOptions::default().soft(0.5).score_threshold(0.1);
    let soft = eval_all(|g| {
        <[_; 2]>::from(image::non_max_suppression_with(g.constant(boxes), scores, 9, 0.5, options)).into()
    });
    assert_eq!(soft[0], [1, 2, 0].into());
    assert_close(&soft[1], [0.9, 0.7, 0.8 * (-0.36f64).exp()], 1e-6);
}

#[test]
fn colours_by_hand() {
    let colours = [[[1f32, 0.0, 0.5], [0.25, 0.5, 0.25], [0.5, 0.5, 0.5]]];
    let results = eval_all(|g| {
        let rgb = g.constant(colours);
        let (hsv, turned) = (image::rgb_to_hsv(rgb), image::adjust_hue(rgb, -2.0 / 3.0));
        vec![hsv, image::hsv_to_rgb(hsv), turned, image::adjust_saturation(rgb, 4), image::adjust_contrast(rgb, 0)]
    });
    assert_close(&results[0], [[[11.0 / 12.0, 1.0, 1.0], [1.0 / 3.0, 0.5, 0.5], [0.0, 0.0, 0.5]]], 1e-6);
    assert_close(&results[1], colours, 1e-6);
    assert_close(&results[2], [[[0.5, 1.0, 0.0], [0.25, 0.25, 0.5], [0.5; 3]]], 1e-6);
    assert_close(&results[3], [[[1.0, 0.0, 0.5], [0.0, 0.5, 0.0], [0.5; 3]]], 1e-6);
    assert_close(&results[4], [[[7.0 / 12.0, 1.0 / 3.0, 5.0 / 12.0]; 3]], 1e-6);
}

#[test]
fn bad_operands_are_refused() {
    let errors = [
        failure(|g| image::resize(g.constant(ROW), opaque(g, [0, 2]))),
        failure(|g| image::resize(g.constant(Tensor::zeros::<f32>([1, 0, 2, 1])), [2, 2])),
        failure(|g| image::resize(opaque(g, [1f32]), [2, 2])),
        failure(|g| image::crop_and_resize(g.constant([ROW]), [[f32::NAN; 4]], [0], [1, 1])),
        failure(|g| image::non_max_suppression(opaque(g, [[0f32; 4]]), [1, 2], 1, 0.5)),
        failure(|g| image::non_max_suppression(g.constant([[0f32; 4]]), [1], 1, 1.5)),
        failure(|g| image::rgb_to_hsv(opaque(g, [0f32; 4]))),
    ];
    errors.iter().for_each(|error| assert_eq!(error.code(), Code::InvalidArgument, "{error}"));
}
