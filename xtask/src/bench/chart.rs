//! Draws compile speed against code speed, as SVG.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::engine::Engine;
use super::figure::{Figure, Metric};

const OURS: RGBColor = RGBColor(0xc8, 0x3c, 0x1e);
const OTHERS: RGBColor = RGBColor(0x30, 0x50, 0x70);
const GRID: RGBColor = RGBColor(0xe4, 0xe4, 0xe4);
const TICKS: [f64; 12] = [0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0];

/// A point for each engine that has both means, or `None` if no engine has.
pub fn draw(figures: &[Figure]) -> Result<Option<String>> {
    let mean = |engine, metric| Figure::find(figures, engine, metric)?.mean();
    let compiling = figures.iter().filter(|figure| figure.metric == Metric::CompileSpeed);
    let points: Vec<_> = compiling
        .filter_map(|figure| Some((figure.engine, (figure.mean()?, mean(figure.engine, Metric::CodeSpeed)?))))
        .collect();
    if points.is_empty() {
        return Ok(None);
    }
    let (mut across, mut top) = (1.0_f64..1.0, 1.0_f64);
    for &(_, (x, y)) in &points {
        (across, top) = (across.start.min(x / 1.6)..across.end.max(x * 2.5), top.max(y));
    }
    let ticks = TICKS.into_iter().filter(|tick| across.contains(tick)).collect();

    let mut svg = String::new();
    {
        let canvas = SVGBackend::with_string(&mut svg, (720, 440)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&canvas)
            .margin(16)
            .x_label_area_size(48)
            .y_label_area_size(56)
            .build_cartesian_2d(across.log_scale().with_key_points(ticks), 0.0..top + 0.15)?;
        chart
            .configure_mesh()
            .x_desc("compile speed, relative to Cranelift (logarithmic)")
            .y_desc("code speed, relative to Cranelift")
            .x_label_formatter(&|tick| tick.to_string())
            .y_label_formatter(&|tick| format!("{tick:.1}"))
            .y_labels(8)
            .label_style(("sans-serif", 16))
            .bold_line_style(GRID)
            .max_light_lines(0)
            .draw()?;
        chart.draw_series(points.into_iter().map(|(engine, at)| {
            let color = if engine.is_davit() { &OURS } else { &OTHERS };
            let (label, to_left) = label(engine);
            let (side, offset) = if to_left { (HPos::Right, -10) } else { (HPos::Left, 10) };
            let style = ("sans-serif", 17).into_font().color(color).pos(Pos::new(side, VPos::Center));
            EmptyElement::at(at)
                + Circle::new((0, 0), 5, color.filled())
                + Text::new(label, (offset, 0), style)
        }))?;
        canvas.present()?;
    }
    Ok(Some(svg))
}

/// The engine's label, and whether that goes to the left, away from a neighbour.
fn label(engine: Engine) -> (&'static str, bool) {
    match engine {
        Engine::Davit => ("Davit", true),
        Engine::DavitO0 => ("Davit -O0", false),
        Engine::Cranelift => ("Cranelift", true),
        Engine::Winch => ("Winch", true),
        Engine::Turbofan => ("V8 TurboFan", false),
        Engine::Liftoff => ("V8 Liftoff", false),
        Engine::Llvm => ("LLVM", false),
    }
}

#[cfg(test)]
mod tests {
    use super::super::figure::Point;
    use super::*;

    #[test]
    fn only_engines_with_both_speeds_are_drawn() {
        let figure = |engine, metric| Figure {
            metric,
            engine,
            points: vec![Point { module: "a".into(), amount: 1.0, value: Some(2.0) }],
        };
        let figures = [
            figure(Engine::Winch, Metric::CompileSpeed),
            figure(Engine::Davit, Metric::CompileSpeed),
            figure(Engine::Davit, Metric::CodeSpeed),
        ];
        let svg = draw(&figures).unwrap().unwrap();
        assert!(svg.contains("Davit") && !svg.contains("Winch"));
        assert!(draw(&figures[..2]).unwrap().is_none());
    }
}
