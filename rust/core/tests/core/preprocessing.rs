use statrs_py_core::Context;
use statrs_py_core::data::{Cells, Moments, Table, table_moments};
use statrs_py_core::preprocessing::{CsrOutput, Encoder, Layout};

#[test]
fn moments_skip_missing_cells_in_either_order() {
    let (n_rows, n_cols) = (5000, 35);
    let cell = |row: usize, column: usize| match (row + column) % 7 {
        0 => f64::NAN,
        rest => 1e9 + (rest * column) as f64,
    };
    let by_row: Vec<_> = (0..n_rows * n_cols).map(|i| cell(i / n_cols, i % n_cols)).collect();
    let by_column: Vec<_> = (0..n_rows * n_cols).map(|i| cell(i % n_rows, i / n_rows)).collect();
    let tables = [
        Table::from_rows(Cells::F64(&by_row), n_rows, n_cols).unwrap(),
        Table::from_transpose(Cells::F64(&by_column), n_rows, n_cols).unwrap(),
    ];
    let [found, other] = tables.map(|table| table_moments(&Context::new(2), &table).unwrap());
    assert_eq!(found, other);
    for (cells, found) in by_column.chunks(n_rows).zip(found) {
        let present: Vec<_> = cells.iter().copied().filter(|cell| !cell.is_nan()).collect();
        let expected = Moments::of(&present);
        assert_eq!(found.weight, expected.weight);
        assert!((found.mean - expected.mean).abs() < 1e-6 && (found.sd - expected.sd).abs() < 1e-6);
    }
}

#[test]
fn dense_and_sparse_rows_hold_the_same_entries() {
    // A category whose first level is dropped, then a number; both have a flag.
    let layout = Layout {
        is_numeric: &[false, true],
        means: &[3.0],
        scales: &[2.0],
        outputs: &[1, -1, 0, 3, 2],
        lengths: &[3, 2],
        n_outputs: 4,
    };
    let repeats = 300;
    let codes = [0i8, 1, -1, -2].repeat(repeats);
    let numbers = [3.0, 7.0, f64::NAN, 1.0].repeat(repeats);
    let table = |cells| Some(Table::from_columns(vec![cells]).unwrap());
    let encoder = Encoder::new(&layout, table(Cells::F64(&numbers)), table(Cells::I8(&codes)));
    let (encoder, context) = (encoder.unwrap(), Context::new(2));

    let mut dense = vec![9.0; 16 * repeats];
    encoder.write_dense(&context, &mut dense).unwrap();
    let rows = [[0., 0., 0., 0.], [1., 0., 2., 0.], [0., 1., 0., 1.], [0., 0., -1., 0.]];
    assert_eq!(dense, rows.as_flattened().repeat(repeats));

    let mut offsets = vec![9; 4 * repeats + 1];
    let (mut columns, mut values) = (vec![9; 8 * repeats], vec![9f32; 8 * repeats]);
    let out = CsrOutput { offsets: &mut offsets, columns: &mut columns, values: &mut values };
    encoder.write_sparse(&context, out).unwrap();
    let lengths: Vec<_> = offsets.windows(2).map(|ends| ends[1] - ends[0]).collect();
    assert_eq!((offsets[0], lengths), (0, [0, 2, 2, 1].repeat(repeats)));
    assert_eq!(columns[..5 * repeats], [0, 2, 1, 3, 2].repeat(repeats));
    assert_eq!(values[..5 * repeats], [1., 2., 1., 1., -1.].repeat(repeats));
}
