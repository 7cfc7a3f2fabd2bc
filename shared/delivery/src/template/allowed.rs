//! The part of Jinja that a template may use.
//!
//! Fuel bounds the number of steps but not their size: thirty doublings of a string make a
//! gigabyte. So nothing is allowed that builds a value out of others.

use bellhook_model::text::suggest;
use minijinja::machinery::ast::{BinOpKind, CallArg, Expr, Stmt};
use minijinja::machinery::{Span, Token};

use super::filters::{FILTERS, TESTS};

type Checked = Result<(), String>;

const MAX_BRANCHES: usize = 50;
const MAX_STEPS_IN_A_TAG: usize = 80;

/// The parser and all that follow it recurse on `a.b.c…` and on `elif`, so a few kilobytes of
/// either would overflow the stack. This has to come first.
pub fn check_depth(tokens: &[(Token<'_>, Span)]) -> Checked {
    let is_branch = |(token, _): &&(_, _)| matches!(token, Token::Ident("if" | "elif" | "for"));
    if tokens.iter().filter(is_branch).count() > MAX_BRANCHES {
        return Err(format!("may have {MAX_BRANCHES} of `if`, `elif` and `for` in all"));
    }
    // The items of a list lie side by side.
    let is_step = |(token, _): &&(_, _)| {
        !matches!(token, Token::Comma | Token::Str(_) | Token::String(_))
            && !matches!(token, Token::Int(_) | Token::Int128(_) | Token::Float(_))
    };
    let mut tags = tokens.split(|(token, _)| matches!(token, Token::VariableEnd | Token::BlockEnd));
    match tags.any(|tag| tag.iter().filter(is_step).count() > MAX_STEPS_IN_A_TAG) {
        true => Err(format!("a tag may have {MAX_STEPS_IN_A_TAG} names, brackets and operators")),
        false => Ok(()),
    }
}

pub fn check(source: &str, makes_json: bool) -> Checked {
    let tree = minijinja::machinery::parse(source, super::NAME, Default::default())
        .map_err(|error| error.to_string())?;
    statement(&tree)?;
    if makes_json && inserts_within_quotes(&tree, &mut false) {
        return Err(
            r#"values bring their own quotes in JSON, so write {"id": {{ event_id }}}"#.into()
        );
    }
    Ok(())
}

fn inserts_within_quotes(found: &Stmt<'_>, is_open: &mut bool) -> bool {
    let parts: [&[Stmt<'_>]; 2] = match found {
        Stmt::EmitExpr(_) => return *is_open,
        Stmt::EmitRaw(text) => {
            *is_open ^=
                text.raw.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
            return false;
        }
        Stmt::Template(template) => [&template.children, &[]],
        Stmt::IfCond(choice) => [&choice.true_body, &choice.false_body],
        Stmt::ForLoop(each) => [&each.body, &each.else_body],
        _ => return false,
    };
    parts[0].iter().any(|part| inserts_within_quotes(part, is_open))
        || parts[1].iter().any(|part| inserts_within_quotes(part, is_open))
}

fn statement(found: &Stmt<'_>) -> Checked {
    let all = |first: &[Stmt<'_>], second: &[Stmt<'_>]| {
        first.iter().try_for_each(statement).and(second.iter().try_for_each(statement))
    };
    match found {
        Stmt::Template(template) => all(&template.children, &[]),
        Stmt::EmitRaw(_) => Ok(()),
        Stmt::EmitExpr(emit) => expression(&emit.expr),
        Stmt::IfCond(choice) => {
            expression(&choice.expr).and(all(&choice.true_body, &choice.false_body))
        }
        Stmt::ForLoop(each) if !each.recursive => [&each.iter]
            .into_iter()
            .chain(&each.filter_expr)
            .try_for_each(expression)
            .and(all(&each.body, &each.else_body)),
        _ => Err("only `{{ value }}`, `{% if %}` and `{% for %}` can be used".into()),
    }
}

fn is_constant(found: &Expr<'_>) -> bool {
    match found {
        Expr::UnaryOp(signed) => is_constant(&signed.expr),
        _ => matches!(found, Expr::Const(_)),
    }
}

fn expression(found: &Expr<'_>) -> Checked {
    use BinOpKind::{Add, Concat, Div, FloorDiv, Mul, Pow, Rem, Sub};
    let named = |kind: &str, name: &str, known: &[&str], arguments: &[CallArg<'_>]| {
        if !known.contains(&name) {
            return Err(format!("unknown {kind} `{name}`; {}", suggest(name, known)));
        }
        arguments.iter().try_for_each(|argument| match argument {
            CallArg::Pos(argument) => expression(argument),
            _ => Err(format!("the arguments of `{name}` have no names")),
        })
    };
    match found {
        Expr::Var(_) | Expr::Const(_) => Ok(()),
        Expr::List(list) if list.items.iter().all(is_constant) => Ok(()),
        Expr::GetAttr(get) => expression(&get.expr),
        Expr::GetItem(get) => expression(&get.expr).and(expression(&get.subscript_expr)),
        Expr::Slice(slice) => [&slice.expr]
            .into_iter()
            .chain(&slice.start)
            .chain(&slice.stop)
            .chain(&slice.step)
            .try_for_each(expression),
        Expr::UnaryOp(operation) => expression(&operation.expr),
        Expr::BinOp(operation)
            if matches!(operation.op, Add | Sub | Mul | Div | FloorDiv | Rem | Pow | Concat) =>
        {
            Err("arithmetic and `~` cannot be used; write values side by side, \
                 and scale an amount with `| decimals(7)`"
                .into())
        }
        Expr::BinOp(operation) => expression(&operation.left).and(expression(&operation.right)),
        Expr::Compare(_) => Err("comparisons cannot be chained; join them with `and`".into()),
        Expr::IfExpr(choice) => [&choice.test_expr, &choice.true_expr]
            .into_iter()
            .chain(&choice.false_expr)
            .try_for_each(expression),
        Expr::Filter(filter) => named("filter", filter.name, FILTERS, &filter.args)
            .and(filter.expr.iter().try_for_each(expression)),
        Expr::Test(test) => named("test", test.name, TESTS, &test.args).and(expression(&test.expr)),
        Expr::Call(_) | Expr::List(_) | Expr::Tuple(_) | Expr::Map(_) => {
            Err("calls, and lists or maps of variables, cannot be used".into())
        }
    }
}
