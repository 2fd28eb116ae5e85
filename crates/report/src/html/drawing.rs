//! A block, and where the access fell.

use maud::{Markup, html};

use crate::wording::{counted, grouped, printable};
use crate::{Finding, Kind};

// The block is drawn to scale. Its margins are not, so that one byte past a large block still shows.
const WIDTH: f64 = 720.0;
const MARGIN: f64 = 120.0;
const BLOCK_WIDTH: f64 = WIDTH - 2.0 * MARGIN;
const MARGIN_BYTES: f64 = 64.0;
const MIN_MARK_WIDTH: f64 = 4.0;

pub(super) fn block(finding: &Finding) -> Markup {
    let placed = finding.access.as_ref().and_then(|access| Some((access.offset?, access.size)));
    let (Some(block), Some((offset, length))) = (&finding.block, placed) else { return html! {} };
    let is_freed = matches!(finding.kind, Kind::UseAfterFree | Kind::DoubleFree);
    let start = position(offset as f64, block.size as f64).min(WIDTH - MIN_MARK_WIDTH);
    let end = position(offset as f64 + length.unwrap_or(1) as f64, block.size as f64).max(start + MIN_MARK_WIDTH);
    let amount = length.map(|length| counted(length, "byte") + " ").unwrap_or_default();
    let event = format!("{amount}{} {}", finding.access_verb(), whereabouts(offset, block.size));
    html! {
        figure {
            svg viewBox={ "0 0 " (WIDTH) " 66" } role="img" aria-label=(event) {
                rect.outside x="0" y="14" width=(WIDTH) height="30" {}
                rect.block.freed[is_freed] x=(MARGIN) y="14" width=(BLOCK_WIDTH) height="30" {}
                rect.mark x=(format!("{start:.1}")) y="6" width=(format!("{:.1}", end - start)) height="46" {}
                text x=(MARGIN) y="64" { "0" }
                text x=(MARGIN + BLOCK_WIDTH) y="64" { (grouped(block.size)) }
            }
            figcaption {
                b { (event) } ". The block" @if is_freed { ", already freed" } ": " (counted(block.size, "byte"))
                @if !block.allocator.is_empty() { " from " (printable(&block.allocator)) }
                @if !block.description.is_empty() { ", " (printable(&block.description)) }
                "."
            }
        }
    }
}

fn position(offset: f64, size: f64) -> f64 {
    let into_margin = |bytes: f64| (bytes / MARGIN_BYTES).min(1.0) * MARGIN;
    if offset < 0.0 {
        MARGIN - into_margin(-offset)
    } else if offset >= size {
        MARGIN + BLOCK_WIDTH + into_margin(offset - size)
    } else {
        MARGIN + offset / size * BLOCK_WIDTH
    }
}

fn whereabouts(offset: i64, size: u64) -> String {
    match u64::try_from(offset) {
        Err(_) => format!("{} before the start", counted(offset.unsigned_abs(), "byte")),
        Ok(offset) if offset == size => "just past the end".to_owned(),
        Ok(offset) if offset > size => format!("{} past the end", counted(offset - size, "byte")),
        Ok(offset) => format!("at offset {}", grouped(offset)),
    }
}
