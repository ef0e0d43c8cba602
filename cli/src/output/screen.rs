//! How much fits on the user's screen.

/// The room for a result, with the line of the next prompt left out.
#[derive(Clone, Copy, Debug)]
pub struct Screen {
    pub rows: usize,
    pub columns: usize,
}

impl Screen {
    /// The size for output that goes to a file or a pipe, where no line needs cutting.
    const PAGE: Self = Self { rows: 50, columns: usize::MAX };

    pub fn measure() -> Self {
        let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok().filter(|it| it.ws_row > 0 && it.ws_col > 0);
        size.map_or(Self::PAGE, |size| Self { rows: usize::from(size.ws_row) - 1, columns: size.ws_col.into() })
    }
}
