//! Resolves names and field selections, and notes what the expression reads.

use super::records::{self, EXCEPTION, NAMESPACE, REQUEST};
use super::{Built, Checker, Typed, typed};
use crate::dialect::Feature;
use crate::library::MCP_METHODS;
use crate::program::{Access, Constant, Field, Input, Node, Op, Receiver};
use crate::syntax::Expr;
use crate::types::Type;
use crate::{Dialect, ImageName};

const TYPE_NAMES: [&str; 15] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
    "google.protobuf.Duration",
    "google.protobuf.Timestamp",
    "net.CIDR",
    "net.IP",
];

impl<'e> Checker<'e> {
    pub(super) fn name(&mut self, expr: &Expr, name: &str) -> Built {
        if let Some((slot, local)) = self.locals.iter().rev().enumerate().find(|(_, local)| local.name == name) {
            self.tallest = local.height;
            return typed(expr, Op::Local(slot), local.ty.clone());
        }
        let dialect = self.env.dialect;
        let of_images = |name, member| (Op::Input(Input::Images(name)), Type::map(Type::String, member));
        let (op, ty) = match name {
            "ref" if dialect == Dialect::ImageReference => (Op::Input(Input::Object), Type::String),
            _ if dialect == Dialect::ImageReference => return self.library_name(expr, name),
            "images" if dialect.has(Feature::Signatures) => of_images(ImageName::Images, Type::list(Type::String)),
            "attestors" if dialect.has(Feature::Signatures) => of_images(ImageName::Attestors, Type::Dyn),
            "attestations" if dialect.has(Feature::Signatures) => of_images(ImageName::Attestations, Type::String),
            "object" => (Op::Input(Input::Object), Type::Dyn),
            "oldObject" if dialect == Dialect::Deleting => (Op::Unbound("oldObject"), Type::Dyn),
            "request" if dialect == Dialect::Deleting => (Op::Unbound("request"), Type::Named(REQUEST)),
            "exceptions" if dialect == Dialect::Deleting => (Op::Unbound("exceptions"), Type::Named(EXCEPTION)),
            "oldObject" => {
                self.reads.old_object = true;
                (Op::Input(Input::OldObject), Type::Dyn)
            }
            "request" => {
                (self.reads.old_object, self.reads.requester) = (true, true);
                (Op::Input(Input::Request), Type::Named(REQUEST))
            }
            "namespaceObject" if dialect.has(Feature::Policy) => {
                self.reads.namespace_object = true;
                (Op::Input(Input::Namespace), Type::Named(NAMESPACE))
            }
            "variables" if dialect.has(Feature::Policy) => {
                return self.refuse(expr, format_args!("a variable can only be read by name, as variables.<name>"));
            }
            "params" if dialect.has(Feature::Params) => (Op::Input(Input::Params), Type::Dyn),
            "exceptions" if dialect.has(Feature::Exceptions) => (Op::Input(Input::Exceptions), Type::Named(EXCEPTION)),
            "authorizer" if dialect.has(Feature::Authorizer) => {
                return self.authorizer(expr, Input::Authorizer, "kubernetes.authorization.Authorizer");
            }
            _ => return self.library_name(expr, name),
        };
        typed(expr, op, ty)
    }

    fn authorizer(&mut self, expr: &Expr, input: Input, type_name: &'static str) -> Built {
        (self.reads.requester, self.reads.lookups) = (true, true);
        typed(expr, Op::Input(input), Type::Named(type_name))
    }

    fn library_name(&mut self, expr: &Expr, name: &str) -> Built {
        let (env, confined) = (self.env, self.env.namespace.is_some());
        if let Some(name) = TYPE_NAMES.iter().find(|known| **known == name) {
            return typed(expr, Op::Constant(Constant::Type(name)), Type::Meta);
        }
        let receiver = match name {
            _ if !env.dialect.has(Feature::Kyverno) => return self.undeclared(expr, name),
            "http" if !env.allow_http => {
                let text = "http calls are not allowed in namespaced policies";
                return self.refuse(expr, format_args!("{text}: set --allowHTTPInNamespacedPolicies to enable"));
            }
            "globalContext" if confined => {
                let text = "globalContext is not available in namespaced policies";
                return self.refuse(expr, format_args!("{text}: its entries may hold data from any namespace"));
            }
            "resource" => Receiver::Resource,
            "http" => Receiver::Http,
            "image" => Receiver::Image,
            "globalContext" => Receiver::GlobalContext,
            "json" => Receiver::Json,
            "yaml" => Receiver::Yaml,
            "generator" if env.dialect.has(Feature::Generator) => Receiver::Generator,
            _ => return self.undeclared(expr, name),
        };
        self.reads.lookups |= !matches!(receiver, Receiver::Json | Receiver::Yaml | Receiver::Generator);
        typed(expr, Op::Receiver(receiver, env.namespace.clone()), Type::Named(receiver.type_name(confined)))
    }

    pub(super) fn select(&mut self, expr: &Expr, operand: &'e Expr, field: &str, access: Access) -> Built {
        if let Some(built) = self.qualified_name(expr, operand, field, access) {
            return built;
        }
        let before = self.reads;
        let built = self.expression(operand);
        if matches!(built.node.op, Op::Input(Input::Request)) {
            self.reads.old_object = before.old_object || field == "oldObject";
            self.reads.requester = before.requester || field == "userInfo";
        }
        self.field(expr, *built, field, access)
    }

    /// A selection that is really one name: a policy's variable, `authorizer.requestResource`, or a type.
    fn qualified_name(&mut self, expr: &Expr, operand: &Expr, field: &str, access: Access) -> Option<Built> {
        let dialect = self.env.dialect;
        let global = operand.name().filter(|name| self.locals.iter().all(|local| local.name != *name));
        match (global, field) {
            (Some("variables"), _) if dialect.has(Feature::Policy) => Some(self.variable(expr, field, access)),
            _ if access != Access::Required => None,
            (Some("authorizer"), "requestResource") if dialect.has(Feature::Authorizer) => {
                Some(self.authorizer(expr, Input::RequestAuthorizer, "kubernetes.authorization.ResourceCheck"))
            }
            (Some("mcp"), _) if dialect.has(Feature::Replies) => {
                let (_, method) = MCP_METHODS.iter().find(|(name, _)| *name == field)?;
                Some(typed(expr, Op::Constant(Constant::Str((*method).into())), Type::String))
            }
            (_, "Duration" | "Timestamp" | "CIDR" | "IP") => {
                let name = expr.dotted_name().filter(|name| TYPE_NAMES.contains(&name.as_str()))?;
                Some(self.library_name(expr, &name))
            }
            _ => None,
        }
    }

    fn variable(&mut self, expr: &Expr, name: &str, access: Access) -> Built {
        let mut variables = self.env.variables.iter().enumerate();
        let Some((index, declared)) = variables.rfind(|(_, declared)| *declared.variable.name == *name) else {
            return self.refuse(expr, format_args!("undefined field '{name}'"));
        };
        self.reads.variables = true;
        self.tallest = declared.height + 2;
        let value = typed(expr, Op::Variable(index), declared.ty.clone());
        if access == Access::Required {
            return value;
        }
        // A variable is always present, but asking computes it, and may so fail.
        let optional = self.apply(expr, "optional.of", false, vec![value.node], &[value.ty]);
        if access == Access::Optional {
            return optional;
        }
        self.apply(expr, "hasValue", true, vec![optional.node], &[optional.ty])
    }

    fn field(&mut self, expr: &Expr, operand: Typed, field: &str, access: Access) -> Built {
        let (target, optional) = match &operand.ty {
            Type::Optional(inner) => (&**inner, true),
            plain => (plain, access == Access::Optional),
        };
        let ty = match target {
            Type::Map(_, value) => Type::clone(value),
            Type::Dyn | Type::Error | Type::Object(_) => Type::Dyn,
            Type::Param(_) => {
                self.inference.assignable(&Type::Dyn, target);
                Type::Dyn
            }
            Type::Named(record) if records::is_record(record) => {
                // Only Kyverno's own kinds show the objects in the request.
                let hidden = matches!(field, "object" | "oldObject") && !self.env.dialect.has(Feature::Kyverno);
                match records::field_type(record, field).filter(|_| !hidden) {
                    Some(ty) => ty,
                    None => return self.refuse(expr, format_args!("undefined field '{field}'")),
                }
            }
            _ => return self.refuse(expr, format_args!("type '{target}' does not support field selection")),
        };
        let ty = match access {
            Access::Test => Type::Bool,
            _ if optional => Type::optional(ty),
            _ => ty,
        };
        let field = Field { name: field.into(), access };
        let op = match operand.node {
            Node { op: Op::Select(start, chain), .. } if chain.iter().all(|link| link.access != Access::Test) => {
                Op::Select(start, chain.into_iter().chain([field]).collect())
            }
            node => Op::Select(Box::new(node), Box::new([field])),
        };
        typed(expr, op, ty)
    }
}
