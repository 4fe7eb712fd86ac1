//! Prints the simulator's figures as Markdown, and draws them: `cargo run --example simulate [plot.svg]`.

mod baselines;
mod contest;
mod keyed;
mod lake;
mod plot;
mod traces;

use contest::{BASELINES, frontier, lucene_frontier, ours, rewrites_at, theirs};
use lake::Outcome;
use lake_compactor::model::PolicyName;
use plot::Panel;
use traces::Trace;

const MERGE_FACTORS: [f64; 5] = [2.0, 3.0, 4.0, 8.0, 16.0];

fn main() -> std::io::Result<()> {
    let panels = traces::all(1).map(|trace| measure(&trace));
    println!("Rewrites per byte / mean files / peak files, at each policy's defaults:\n");
    row("policy", &panels, |panel| panel.trace.into());
    row("---", &panels, |_| "---".into());
    for (number, (name, _)) in panels[0].defaults.iter().enumerate() {
        row(name, &panels, |panel| {
            let Outcome { rewrites, mean_files, peak_files } = panel.defaults[number].1;
            format!("{rewrites:.1} / {mean_files:.0} / {peak_files}")
        });
    }
    row("adaptive's rewrites against tuned Lucene's", &panels, |panel| {
        let adaptive = panel.defaults[0].1;
        format!("{:+.0}%", 100.0 * (adaptive.rewrites / rewrites_at(&panel.lucene, adaptive.mean_files) - 1.0))
    });
    print_streams_of_keys();
    std::env::args().nth(1).map_or(Ok(()), |path| std::fs::write(path, plot::svg(&panels)))
}

fn print_streams_of_keys() {
    println!("\nWith reorganize => true, on 400 flushes of random keys:\n");
    println!(
        "| keys | size in targets | rewrites per byte | files | share of the files that hold a key: mean | peak |"
    );
    println!("|---|---|---|---|---|---|");
    for keys in [1, 2] {
        for targets in [8, 20, 50, 200] {
            let keyed::StreamOutcome { rewrites, files, mean_share, peak_share } = keyed::stream(keys, targets, 1);
            println!("| {keys} | {targets} | {rewrites:.1} | {files} | {mean_share:.2} | {peak_share:.2} |");
        }
    }
}

fn measure(trace: &Trace) -> Panel {
    let mut defaults =
        Vec::from([PolicyName::Adaptive, PolicyName::Tiered].map(|policy| (policy.name(), ours(trace, policy, None))));
    defaults.extend(BASELINES.map(|(name, rule)| (name, theirs(trace, rule))));
    let adaptive = frontier(MERGE_FACTORS.map(|factor| ours(trace, PolicyName::Adaptive, Some(factor))).into());
    Panel { trace: trace.name, defaults, adaptive, lucene: lucene_frontier(trace) }
}

fn row(title: &str, panels: &[Panel], cell: impl Fn(&Panel) -> String) {
    println!("| {title} | {} |", panels.iter().map(cell).collect::<Vec<_>>().join(" | "));
}
