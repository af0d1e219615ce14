//! Orders statements so that each follows what it needs, except within a cycle.

use super::{definitions, reads_early};
use crate::*;

/// Makes the statements of each cycle adjacent, in their old order. It leaves a program without early reads as it is.
pub fn arrange(program: &mut Program) {
    if !reads_early(program) {
        return;
    }
    let order = components(&needs(program)).into_iter().flatten();
    let mut statements: Vec<_> = program.statements.drain(..).map(Some).collect();
    program.statements = order.flat_map(|it| statements[it].take()).collect();
}

/// For each statement, those that must come before it.
fn needs(program: &Program) -> Vec<Vec<usize>> {
    let mut last_write = definitions(program);
    let mut readers = vec![vec![]; program.tensors.len()];
    let mut all = Vec::new();
    for (number, statement) in program.statements.iter().enumerate() {
        let mut needs = Vec::new();
        statement.for_each_read(&mut |access| {
            needs.extend(last_write[access.tensor]);
            readers[access.tensor].push(number);
        });
        let target = statement.target.tensor;
        if statement.mode != Mode::Define {
            needs.extend(last_write[target].replace(number));
            needs.append(&mut readers[target]);
        }
        all.push(needs);
    }
    all
}

/// The strongly connected components, each after those that it needs. This is Tarjan's algorithm, with a stack of its
/// own because programs can be long.
fn components(needs: &[Vec<usize>]) -> Vec<Vec<usize>> {
    const DONE: usize = usize::MAX;
    let mut components = Vec::new();
    let mut open = Vec::new();
    // The lowest position in `open` that each visited statement is known to reach.
    let mut lowest: Vec<Option<usize>> = vec![None; needs.len()];
    for root in 0..needs.len() {
        let mut path = Vec::new();
        let mut next = lowest[root].is_none().then_some(root);
        loop {
            if let Some(statement) = next {
                lowest[statement] = Some(open.len());
                path.push((statement, open.len(), needs[statement].iter()));
                open.push(statement);
            }
            let Some((statement, position, unseen)) = path.last_mut() else {
                break;
            };
            next = unseen.copied().find(|&it| lowest[it].is_none());
            if next.is_some() {
                continue;
            }
            let reached = needs[*statement].iter().flat_map(|&it| lowest[it]);
            lowest[*statement] = Some(reached.fold(*position, usize::min));
            if lowest[*statement] == Some(*position) {
                let mut component = open.split_off(*position);
                component.iter().for_each(|&it| lowest[it] = Some(DONE));
                component.sort_unstable();
                components.push(component);
            }
            path.pop();
        }
    }
    components
}
