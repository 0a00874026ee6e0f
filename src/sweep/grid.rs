//! Every way to take a step from each of several axes. The last axis changes fastest.

use super::axis::count_points;
use super::{Axis, Choice};
use crate::{Error, Result};

/// The combinations of some axes, numbered without being listed.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    axes: Vec<Axis>,
    points: usize,
}

impl Grid {
    pub(crate) fn new(axes: Vec<Axis>) -> Result<Self> {
        let paths: Vec<_> = axes.iter().flat_map(Axis::paths).collect();
        if let Some((_, path)) = paths.iter().enumerate().find(|&(index, path)| paths[..index].contains(path))
        {
            return Err(Error::new(format!("`{path}` is varied twice; give all its values in one list")));
        }
        Ok(Self { points: count_points(axes.iter().map(|axis| axis.steps().len()))?, axes })
    }

    pub(crate) fn points(&self) -> usize {
        self.points
    }

    pub(crate) fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.axes.iter().flat_map(Axis::paths).map(String::as_str)
    }

    /// Whether an axis has more than one step.
    pub(crate) fn changes(&self, axis: usize) -> bool {
        self.axes[axis].steps().len() > 1
    }

    /// The paths in which points differ.
    pub(crate) fn changing_paths(&self) -> Vec<&str> {
        let changing = (0..self.axes.len()).filter(|&axis| self.changes(axis));
        changing.flat_map(|axis| self.axes[axis].paths()).map(String::as_str).collect()
    }

    /// The point that has these steps.
    pub(crate) fn point(&self, steps: impl Iterator<Item = usize>) -> usize {
        self.axes.iter().zip(steps).fold(0, |point, (axis, step)| point * axis.steps().len() + step)
    }

    /// A point's step on each axis.
    pub(crate) fn steps(&self, mut point: usize) -> Vec<usize> {
        let mut steps = vec![0; self.axes.len()];
        for (step, axis) in steps.iter_mut().zip(&self.axes).rev() {
            (point, *step) = (point / axis.steps().len(), point % axis.steps().len());
        }
        steps
    }

    pub(crate) fn choices(&self, point: usize) -> Vec<Choice> {
        self.axes.iter().zip(self.steps(point)).flat_map(|(axis, step)| axis.choices(step)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_axis_changes_fastest() {
        let grid = Grid::new(vec![Axis::new("a", [1, 2]), Axis::new("b", ["x", "y", "z"])]).unwrap();
        let name = |point| grid.choices(point).into_iter().map(|choice| choice.value).collect::<String>();
        assert_eq!((0..grid.points()).map(name).collect::<Vec<_>>(), ["1x", "1y", "1z", "2x", "2y", "2z"]);
    }
}
