//! Where the card keeps the elements of a `wmma` fragment, which the manual leaves unsaid, and how they get there.
//!
//! A fragment is a list of the tiles that `mma` takes. A tile has 8 *lines*, one for each quad of lanes, and each lane
//! holds a run of *places* along its line. A product of 8 x 32 is done as its transpose, so there the factors swap
//! their parts and the lines of the sums are columns.

use isa::compute::Opcode;
use isa::matrix::{Element, Tiles};
use isa::{Access, MatrixOp, Op, Width};

use super::emulated::lane;
use super::{Kind, Words, emit_together, shared_sources};
use crate::builtin::ir::Word;
use crate::lower::address::Address;
use crate::lower::emit::on_words;
use crate::lower::function::Lowering;
use crate::lower::value::{Value, ZERO, immediate};
use crate::ptx::Type;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    A,
    B,
    Sum,
}

pub(super) fn is_done_transposed([m, n, _]: [u16; 3]) -> bool {
    m < n
}

pub(super) struct Fragment {
    role: Role,
    kind: Kind,
    /// The first line and the first place of each tile.
    tiles: Vec<(u32, u32)>,
    /// The places that a lane holds of a tile.
    run: u32,
    lines_are_rows: bool,
    /// Its lines and its places.
    size: [u32; 2],
}

impl Fragment {
    pub(super) fn new(role: Role, shape: [u16; 3], kind: Kind) -> Self {
        let ([m, n, k], is_transposed) = (shape.map(u32::from), is_done_transposed(shape));
        let (size @ [lines, places], lines_are_rows) = match role {
            Role::A => ([m, k], true),
            Role::B => ([n, k], false),
            Role::Sum => (if is_transposed { [n, m] } else { [m, n] }, !is_transposed),
        };
        let run = if role == Role::Sum { 2 } else { 32_u32.div_ceil(kind.bits().into()) };
        // The factor that `mma` takes second has 8 lines to a product, and the others 16.
        let together = lines.min(if role == if is_transposed { Role::A } else { Role::B } { 8 } else { 16 });
        let block = |first: u32| {
            let places = (0..places).step_by(4 * run as usize);
            places.flat_map(move |place| (first..first + together).step_by(8).map(move |line| (line, place)))
        };
        Self {
            role,
            kind,
            tiles: (0..lines).step_by(together as usize).flat_map(block).collect(),
            run,
            lines_are_rows,
            size,
        }
    }

    fn run_bytes(&self) -> u32 {
        self.run * u32::from(self.kind.bits()) / 8
    }

    /// The registers that hold it once.
    pub(super) fn distinct_words(&self) -> usize {
        self.tiles.len() * self.run_bytes() as usize / 4
    }

    /// The registers that PTX gives it. A factor of halves is repeated to the size that it had on Volta.
    pub(super) fn words(&self) -> usize {
        if self.role != Role::Sum && self.kind.element == Element::F16 { 8 } else { self.distinct_words() }
    }

    /// Whether a lane's run is contiguous in a matrix of this layout.
    pub(super) fn runs_along(&self, is_by_rows: bool) -> bool {
        is_by_rows == self.lines_are_rows
    }

    /// The stride of a matrix that has no gaps.
    pub(super) fn packed_stride(&self, is_by_rows: bool) -> u32 {
        self.size[usize::from(self.runs_along(is_by_rows))]
    }
}

/// A fragment's matrix in memory.
pub(super) struct Placed<'a> {
    pub fragment: &'a Fragment,
    pub start: Address,
    pub space: isa::Space,
    pub stride_bytes: Value,
    pub runs_along: bool,
}

fn width(bytes: u32) -> Width {
    match bytes {
        1 => Width::U8,
        4 => Width::B32,
        8 => Width::B64,
        _ => Width::B128,
    }
}

impl Placed<'_> {
    /// An address that is so many strides and bytes further on.
    fn advanced(&self, l: &mut Lowering, from: &Address, strides: Value, bytes: Value) -> Address {
        if let (Some(strides), Some(stride), Some(bytes)) =
            (strides.known(), l.known(self.stride_bytes), bytes.known())
        {
            return Address {
                offset: from.offset.wrapping_add(i64::from(strides) * i64::from(stride) + i64::from(bytes)),
                ..from.clone()
            };
        }
        let (offset, bytes) = bytes
            .known()
            .map_or((from.offset, bytes), |bytes| (from.offset.wrapping_add(bytes.into()), ZERO));
        let base = match (self.space, strides.known()) {
            (_, Some(0)) if bytes == ZERO => from.base,
            (isa::Space::Shared, _) => {
                let start = l.add(from.base.low(), bytes);
                l.multiply_add(strides, self.stride_bytes, start)
            }
            _ => {
                let start = l.add(from.base.resized(2), bytes);
                l.op(on_words(Opcode::MadWide, Type::U32), &[strides, self.stride_bytes, start])
            }
        };
        Address { base, offset, ..from.clone() }
    }

    /// The strides and the bytes from the matrix's start to a line and a place.
    fn distance(&self, (line, place): (u32, u32)) -> [u32; 2] {
        let (major, minor) = if self.runs_along { (line, place) } else { (place, line) };
        [major, minor * u32::from(self.fragment.kind.bits()) / 8]
    }

    /// Whether whole tiles are moved as they lie in memory, and transposed in registers.
    fn transposes(&self) -> bool {
        !self.runs_along && self.fragment.kind.bits() == 16
    }

    /// The addresses of a lane's accesses, in the order of its registers, and the bytes of each.
    fn accesses(&self, l: &mut Lowering) -> (Vec<Address>, u32) {
        let (fragment, lane) = (self.fragment, lane(l));
        let (quad, within) = (l.shift_right(lane, immediate(2), Type::U32), l.mask(lane, 3));
        let parts = if self.runs_along || self.transposes() { 1 } else { fragment.run };
        let bytes = fragment.run_bytes() / parts;
        let (major, minor) =
            if self.runs_along || self.transposes() { (quad, within) } else { (within, quad) };
        let [strides, offset] = [(major, parts), (minor, bytes)]
            .map(|(index, step)| l.multiply_add(index, immediate(step), ZERO));
        let own = self.advanced(l, &self.start, strides, offset);
        let firsts = fragment
            .tiles
            .iter()
            .flat_map(|&(line, place)| (place..place + parts).map(move |place| (line, place)));
        let address = |first| {
            let [strides, bytes] = self.distance(first).map(immediate);
            self.advanced(l, &own, strides, bytes)
        };
        (firsts.map(address).collect(), bytes)
    }

    fn turned(&self, l: &mut Lowering, words: &[Word]) -> Words {
        match self.transposes() {
            true => {
                words.iter().flat_map(|&word| emit_together(l, MatrixOp::Transpose, [word.into()])).collect()
            }
            false => words.into(),
        }
    }

    pub(super) fn load(&self, l: &mut Lowering) -> Words {
        let Fragment { role, kind, .. } = self.fragment;
        let has_tiles = kind.bits() == 16 || kind.bits() < 16 && self.runs_along;
        if self.space == isa::Space::Shared && *role != Role::Sum && has_tiles {
            return self.load_tiles(l);
        }
        let (addresses, bytes) = self.accesses(l);
        let load = Op::Load(Access::plain(self.space, width(bytes)));
        let mut loaded: Vec<_> =
            addresses.iter().map(|address| l.emit::<1>(load, &address.sources(0)).0[0]).collect();
        if bytes == 1 {
            loaded = loaded.chunks(4).map(|bytes| l.pack(bytes, 1)).collect();
        }
        self.turned(l, &loaded.iter().flat_map(Value::words).copied().collect::<Words>())
    }

    /// Each lane names a row of a tile, and each bit of that tile's number moves it by a fixed distance.
    fn load_tiles(&self, l: &mut Lowering) -> Words {
        let (lane, first) = (lane(l), &self.fragment.tiles[..self.fragment.tiles.len().min(4)]);
        let mut own = [l.mask(lane, 7), ZERO];
        for bit in 0..first.len().ilog2() {
            let shifted = l.shift_right(lane, immediate(3 + bit), Type::U32);
            let is_set = l.mask(shifted, 1);
            for (sum, step) in
                own.iter_mut().zip(self.distance(first[1 << bit])).filter(|&(_, step)| step != 0)
            {
                *sum = l.multiply_add(is_set, immediate(step), *sum);
            }
        }
        let own = self.advanced(l, &self.start, own[0], own[1]);
        let load = MatrixOp::Load(Tiles { count: first.len() as u8, is_transposed: !self.runs_along });
        let batch = |&origin: &(u32, u32)| {
            let [strides, bytes] = self.distance(origin).map(immediate);
            let address = self.advanced(l, &own, strides, bytes);
            emit_together(l, load, shared_sources(&address))
        };
        self.fragment.tiles.iter().step_by(4).flat_map(batch).collect()
    }

    pub(super) fn store(&self, l: &mut Lowering, words: &[Word]) {
        let (words, (addresses, bytes)) = (self.turned(l, words), self.accesses(l));
        for (address, data) in addresses.iter().zip(words.chunks(bytes as usize / 4)) {
            let [base, uniform, offset] = address.sources(0);
            l.emit::<0>(
                Op::Store(Access::plain(self.space, width(bytes))),
                &[base, uniform, offset, Value::new(data.iter().copied())],
            );
        }
    }
}
