//! Columns, as kubectl prints them.

use super::{Text, Tone};

const GAP: usize = 3;

pub struct Table {
    headings: Vec<Text>,
    rows: Vec<Vec<Text>>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self { headings: headings.iter().map(|heading| Tone::Strong.of(heading)).collect(), rows: Vec::new() }
    }

    /// Adds columns only if `wanted`.
    pub fn and_if(mut self, wanted: bool, headings: &[&str]) -> Self {
        self.headings.extend(headings.iter().filter(|_| wanted).map(|heading| Tone::Strong.of(heading)));
        self
    }

    /// Adds a row. Cells beyond the headings are dropped, and an empty one shows as `-`.
    pub fn row(&mut self, cells: impl IntoIterator<Item = Text>) {
        let filled = cells.into_iter().map(|cell| if cell.width() == 0 { Tone::Faint.of("-") } else { cell });
        self.rows.push(filled.take(self.headings.len()).collect());
    }

    /// Cuts one column of names at their start, so that the table fits into `columns`.
    pub fn narrowed(mut self, column: usize, columns: usize) -> Self {
        let widths = self.widths();
        let excess = (widths.iter().sum::<usize>() + GAP * (widths.len() - 1)).saturating_sub(columns);
        let width = widths[column].saturating_sub(excess).max(self.headings[column].width());
        for cell in self.rows.iter_mut().filter_map(|row| row.get_mut(column)).filter(|cell| cell.width() > width) {
            let name: Vec<char> = cell.render(false).chars().collect();
            *cell = Text::from("…") + String::from_iter(&name[name.len().saturating_sub(width - 1)..]);
        }
        self
    }

    fn widths(&self) -> Vec<usize> {
        let cells = |column| self.rows.iter().chain([&self.headings]).filter_map(move |row| row.get(column));
        (0..self.headings.len()).map(|column| cells(column).map(Text::width).max().unwrap_or_default()).collect()
    }

    fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The lines of tables that must fit in `room`, with one line between them. A short table leaves its room to the
    /// long ones, and the last tables go if there is no room for them.
    pub fn fitted(mut tables: Vec<Self>, mut room: usize) -> Vec<Vec<Text>> {
        const FRAME: usize = 2;
        tables.retain(|table| !table.is_empty());
        let mut heights: Vec<usize> = Vec::new();
        for least in tables.iter().map(|table| table.rows.len().min(2)) {
            let Some(left) = room.checked_sub(FRAME + least) else { break };
            heights.push(least);
            room = left;
        }
        let wants = |heights: &[usize], index: &usize| heights[*index] < tables[*index].rows.len();
        while room > 0
            && let Some(index) = (0..heights.len()).filter(|index| wants(&heights, index)).min_by_key(|it| heights[*it])
        {
            heights[index] += 1;
            room -= 1;
        }
        let cut = |(mut table, height): (Self, usize)| {
            let left_out = if height < table.rows.len() { table.rows.split_off(height - 1).len() } else { 0 };
            let more = (left_out > 0).then(|| Tone::Faint.of(format!("and {left_out} more")));
            table.lines().into_iter().chain(more).collect()
        };
        tables.into_iter().zip(heights).map(cut).collect()
    }

    pub fn lines(self) -> Vec<Text> {
        let widths = self.widths();
        let line = |row: Vec<Text>| {
            let (mut line, mut padding) = (Text::default(), 0);
            for (cell, width) in row.into_iter().zip(&widths) {
                line = line + " ".repeat(padding);
                padding = width - cell.width() + GAP;
                line = line + cell;
            }
            line
        };
        [self.headings].into_iter().chain(self.rows).map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_their_tones() {
        let mut table = Table::new(&["NAME", "STATE"]).and_if(false, &["MORE"]);
        table.row([Tone::Bad.of("longer"), "".into(), "dropped".into()]);
        let lines: Vec<_> = table.lines().iter().map(|line| line.render(false)).collect();
        assert_eq!(lines, ["NAME     STATE", "longer   -"]);
    }

    #[test]
    fn a_name_gives_way_to_the_figures() {
        let mut table = Table::new(&["NAME", "OPEN"]);
        table.row(["Service/shop/web".into(), "1".into()]);
        assert_eq!(table.narrowed(0, 16).lines()[1].render(false), "…shop/web   1");
    }
}
