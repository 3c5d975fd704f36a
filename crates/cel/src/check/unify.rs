//! Type inference by cel-go's rules, in which `dyn` fits everything and a parameter widens to fit each new use.

use crate::limits::TYPE_SIZE;
use crate::types::Type;

#[derive(Default)]
pub(super) struct Inference {
    /// What each parameter stands for.
    bindings: Vec<Option<Type>>,
    /// Earlier bindings, which a failed attempt puts back.
    trail: Vec<(usize, Option<Type>)>,
    /// Parts that the current attempt may still visit. Parameters can make a type exponentially large.
    fuel: u32,
}

impl Inference {
    pub(super) fn fresh(&mut self) -> Type {
        self.bindings.push(None);
        Type::Param(self.bindings.len() - 1)
    }

    /// The result of a signature if the arguments fit it.
    pub(super) fn apply(&mut self, params: &[Type], result: &Type, args: &[Type]) -> Option<Type> {
        let base = self.bindings.len();
        self.bindings.extend([None, None]);
        if self.attempt(|this| args.iter().zip(params).all(|(arg, param)| this.fits(arg, &rebased(param, base)))) {
            return Some(self.resolve(&rebased(result, base)));
        }
        self.bindings.truncate(base);
        None
    }

    pub(super) fn assignable(&mut self, from: &Type, to: &Type) -> bool {
        self.attempt(|this| this.fits(from, to))
    }

    /// The type of a literal that holds both.
    pub(super) fn join(&mut self, one: Option<Type>, other: &Type) -> Type {
        match one {
            None => other.clone(),
            Some(one) if self.assignable(&one, other) => most_general(&one, other).clone(),
            Some(_) => Type::Dyn,
        }
    }

    /// The type with all that is known filled in.
    pub(super) fn resolve(&self, ty: &Type) -> Type {
        self.substitute(ty, false, &mut { TYPE_SIZE })
    }

    /// The same, with `dyn` for what is still unknown.
    pub(super) fn settle(&self, ty: &Type) -> Type {
        self.substitute(ty, true, &mut { TYPE_SIZE })
    }

    fn substitute(&self, ty: &Type, settle: bool, fuel: &mut u32) -> Type {
        if *fuel == 0 {
            return Type::Dyn;
        }
        *fuel -= 1;
        match ty {
            Type::Param(param) => match self.bindings.get(*param) {
                Some(Some(bound)) => self.substitute(bound, settle, fuel),
                _ if settle => Type::Dyn,
                _ => ty.clone(),
            },
            _ => ty.map_parts(|part| self.substitute(part, settle, fuel)),
        }
    }

    fn attempt(&mut self, test: impl FnOnce(&mut Self) -> bool) -> bool {
        self.fuel = 2 * TYPE_SIZE;
        let fits = test(self);
        while let Some((param, earlier)) = self.trail.pop() {
            if let Some(binding) = self.bindings.get_mut(param).filter(|_| !fits) {
                *binding = earlier;
            }
        }
        fits
    }

    fn fits(&mut self, from: &Type, to: &Type) -> bool {
        if self.fuel == 0 || from == to {
            return true;
        }
        self.fuel -= 1;
        let nullable = |ty: &Type| {
            matches!(ty, Type::Named(_) | Type::Object(_) | Type::Optional(_) | Type::Duration | Type::Timestamp)
        };
        match (from, to) {
            (other, Type::Param(param)) | (Type::Param(param), other) => self.bind(*param, other),
            (Type::Dyn | Type::Error, _) | (_, Type::Dyn | Type::Error) => true,
            (Type::Null, other) | (other, Type::Null) => nullable(other),
            (Type::List(from), Type::List(to)) | (Type::Optional(from), Type::Optional(to)) => self.fits(from, to),
            (Type::Map(from_key, from), Type::Map(to_key, to)) => self.fits(from_key, to_key) && self.fits(from, to),
            _ => false,
        }
    }

    fn bind(&mut self, param: usize, ty: &Type) -> bool {
        let earlier = self.bindings.get(param).cloned().flatten();
        let wanted = match &earlier {
            Some(earlier) if !self.fits(ty, earlier) => return false,
            Some(earlier) => most_general(ty, earlier).clone(),
            None => ty.clone(),
        };
        let resolved = self.resolve(&wanted);
        if mentions(&resolved, param) || mentions(&wanted, param) {
            return earlier.is_some() || resolved == Type::Param(param);
        }
        if let Some(binding) = self.bindings.get_mut(param) {
            *binding = Some(wanted);
        }
        self.trail.push((param, earlier));
        true
    }
}

/// A signature's type with its own parameters renamed to fresh ones.
fn rebased(ty: &Type, base: usize) -> Type {
    match ty {
        Type::Param(param) => Type::Param(base + param),
        _ => ty.map_parts(|part| rebased(part, base)),
    }
}

fn mentions(ty: &Type, param: usize) -> bool {
    match ty {
        Type::List(part) | Type::Optional(part) => mentions(part, param),
        Type::Map(key, value) => mentions(key, param) || mentions(value, param),
        _ => *ty == Type::Param(param),
    }
}

fn most_general<'t>(one: &'t Type, other: &'t Type) -> &'t Type {
    if covers(one, other) { one } else { other }
}

fn covers(one: &Type, other: &Type) -> bool {
    match (one, other) {
        (Type::Dyn | Type::Param(_), _) => true,
        (Type::List(one), Type::List(other)) | (Type::Optional(one), Type::Optional(other)) => covers(one, other),
        (Type::Map(one_key, one), Type::Map(other_key, other)) => covers(one_key, other_key) && covers(one, other),
        _ => one == other,
    }
}
