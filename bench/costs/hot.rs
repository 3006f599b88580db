//! Whether a busy lock slows or grows as etcd's history builds up and is compacted.

use std::{path::Path, time::Duration};

use anyhow::Result;
use plotters::prelude::*;

use super::{Args, Figure, Target};
use crate::{
    load::Load,
    peers::{etcd, sidecar},
    report::{ACCENT, FONT, Progress},
    support::Etcd,
    usage,
};

const COMPACTION: [&str; 2] = ["--auto-compaction-mode=periodic", "--auto-compaction-retention=5m"];
const PERIODS: usize = 10;

pub async fn measure(args: &Args, plot: &Path, progress: &Progress) -> Result<Vec<Figure>> {
    let etcd = Etcd::builder().members(3).flags(COMPACTION).start().await;
    let sidecars = sidecar::start(&etcd::members(&etcd).await, 1).await?;
    let length = args.long / PERIODS as u32;
    let load = Load { callers: 64, locks: 1, sidecars: 1, work: Duration::ZERO, length };

    let (mut rates, mut memory, mut overlaps) = ([0.0; PERIODS], [0.0; PERIODS], 0);
    for (rate, memory) in rates.iter_mut().zip(&mut memory) {
        let trace = load.run(sidecar::callers(&sidecars, load, sidecar::Manner::Plain)).await?;
        (*rate, *memory) = (trace.rate(Duration::ZERO..length), usage::megabytes(&sidecars[0])?);
        overlaps += trace.overlaps;
        let of_etcd = usage::megabytes(etcd.process(0))?;
        progress
            .note(format!("{rate:.0} cycles/s, {memory:.1} MB, an etcd member {of_etcd:.0} MB"));
    }
    let series = [("Cycles a second", rates), ("Sidecar memory, MB", memory)];
    draw(&series, length, plot)?;

    let growth = |values: [f64; PERIODS]| [values[PERIODS - 1] / values[0]];
    let mut figures = vec![
        Figure::new("Rate, last tenth to first", growth(rates)).target(Target::AtLeast(0.8)),
        Figure::new("Memory, last tenth to first", growth(memory)).target(Target::AtMost(1.1)),
        Figure::new("Overlapping holders", [overlaps as f64]).target(Target::Zero),
    ];
    for (what, values) in series {
        let figure =
            |(period, value)| Figure::new(format!("{what}, at {:?}", length * period), [value]);
        figures.extend((1..).zip(values).map(figure));
    }
    Ok(figures)
}

fn draw(series: &[(&str, [f64; PERIODS])], period: Duration, path: &Path) -> Result<()> {
    let page = SVGBackend::new(path, (860, 300)).into_drawing_area();
    page.fill(&WHITE)?;
    let minutes = |periods: usize| period.as_secs_f64() / 60.0 * periods as f64;
    for (&(what, values), area) in series.iter().zip(page.split_evenly((1, series.len()))) {
        let top = values.into_iter().fold(1.0, f64::max) * 1.15;
        let mut chart = ChartBuilder::on(&area)
            .caption(what, (FONT, 20))
            .margin(16)
            .x_label_area_size(40)
            .y_label_area_size(50)
            .build_cartesian_2d(0.0..minutes(PERIODS), 0.0..top)?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).x_labels(6).y_labels(6).label_style((FONT, 15));
        mesh.x_desc("Minutes").y_label_formatter(&|value| format!("{value:.0}")).draw()?;
        chart
            .draw_series(LineSeries::new((1..).map(minutes).zip(values), ACCENT.stroke_width(2)))?;
    }
    Ok(page.present()?)
}
