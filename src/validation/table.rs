//! Tables of figures, for a terminal or for the book.

use comfy_table::{CellAlignment, presets};

/// Rows whose first columns are words and whose others are figures.
#[derive(Clone, Debug)]
pub struct Table {
    header: Vec<String>,
    word_columns: usize,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table whose columns from `word_columns` on are aligned to the right.
    pub fn new(
        header: impl IntoIterator<Item: Into<String>>,
        word_columns: usize,
        rows: impl IntoIterator<Item: Into<Vec<String>>>,
    ) -> Self {
        let header = header.into_iter().map(Into::into).collect();
        Self { header, word_columns, rows: rows.into_iter().map(Into::into).collect() }
    }

    /// Aligned lines of text.
    pub fn text(&self) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        table.set_header(&self.header).add_rows(&self.rows);
        table
            .column_iter_mut()
            .skip(self.word_columns)
            .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        table.trim_fmt() + "\n"
    }

    /// A Markdown table.
    pub fn markdown(&self) -> String {
        let rule =
            (0..self.header.len()).map(|column| if column < self.word_columns { "---" } else { "--:" });
        let line = |cells: &Vec<String>| format!("| {} |\n", cells.join(" | "));
        let rows: String = self.rows.iter().map(line).collect();
        format!("{}|{}|\n{rows}", line(&self.header), rule.collect::<Vec<_>>().join("|"))
    }
}
