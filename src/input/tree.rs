//! A YAML or JSON document of any shape, with the line of each value.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::yaml::Spanned;

/// `K` is the type of its keys. Has no `Debug`, since a document may hold secrets.
pub struct Node<K = String> {
    pub line: u64,
    pub value: NodeValue<K>,
}

pub enum NodeValue<K = String> {
    Null,
    Text(String),
    /// A boolean or a number, and the same as text.
    Literal(Value, Box<str>),
    List(Vec<Node<K>>),
    /// Each key with its line and its value, in the file's order.
    Map(Vec<(K, u64, Node<K>)>),
}

static ABSENT: Node = Node { line: 0, value: NodeValue::Null };

impl<K> Node<K> {
    pub fn items(&self) -> &[Self] {
        if let NodeValue::List(items) = &self.value { items } else { &[] }
    }

    pub fn entries(&self) -> &[(K, u64, Self)] {
        if let NodeValue::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, NodeValue::Null)
    }
}

impl Node {
    /// Null where there is no such key, so that look-ups can be chained.
    pub fn get(&self, key: &str) -> &Self {
        self.entries().iter().rfind(|(name, ..)| name == key).map_or(&ABSENT, |(.., node)| node)
    }

    /// `None` for a boolean or a number too.
    pub fn text(&self) -> Option<&str> {
        if let NodeValue::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn to_json(&self) -> Value {
        match &self.value {
            NodeValue::Null => Value::Null,
            NodeValue::Text(text) => text.as_str().into(),
            NodeValue::Literal(value, _) => value.clone(),
            NodeValue::List(items) => items.iter().map(Self::to_json).collect(),
            NodeValue::Map(entries) => {
                entries.iter().map(|(key, _, node)| (key.clone(), node.to_json())).collect()
            }
        }
    }
}

impl<K> NodeValue<K> {
    /// Text, a boolean or a number, as text.
    pub fn scalar(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Literal(_, text) => Some(text),
            _ => None,
        }
    }
}

impl<'de, K: Deserialize<'de>> Deserialize<'de> for Node<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { line: referenced.line(), value })
    }
}

impl<'de, K: Deserialize<'de>> Deserialize<'de> for NodeValue<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor(PhantomData))
    }
}

struct NodeVisitor<K>(PhantomData<K>);

macro_rules! literals {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(NodeValue::Literal(value.into(), value.to_string().into()))
        })*
    };
}

impl<'de, K: Deserialize<'de>> Visitor<'de> for NodeVisitor<K> {
    type Value = NodeValue<K>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    literals!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(NodeValue::Text(text.into()))
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(NodeValue::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| access.next_element().transpose());
        items.collect::<Result<_, _>>().map(NodeValue::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, node)) = access.next_entry::<Spanned<K>, _>()? {
            entries.push((key.value, key.referenced.line(), node));
        }
        Ok(NodeValue::Map(entries))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::input::yaml;

    #[test]
    fn values_are_read_as_kubernetes_reads_them() {
        let text =
            "base: &base {a: 1}\nmode: 0644\n8080: yes\nmerged:\n  <<: *base\n  b: '2'\nno: ~\n";
        let node: Node = yaml::parse("a.yaml".as_ref(), text).unwrap();
        let merged = json!({"a": 1, "b": "2"});
        let all =
            json!({"base": {"a": 1}, "mode": 420, "8080": true, "merged": merged, "no": null});
        assert_eq!(node.to_json(), all);
        assert_eq!(node.get("merged").get("b").line, 6);
        assert!(node.get("absent").get("too").is_null());
    }

    #[test]
    fn a_templates_placeholder_is_read_only_where_keys_may_have_any_shape() {
        let text = "secret: {{ secret }}\nlist:\n  - 1.50\n";
        assert!(yaml::parse::<Node>("a.yaml".as_ref(), text).is_err());
        let node: Node<NodeValue> = yaml::parse("a.yaml".as_ref(), text).unwrap();
        let (key, line, list) = &node.entries()[1];
        assert_eq!((key.scalar(), *line), (Some("list"), 2));
        assert_eq!((list.items()[0].value.scalar(), list.items()[0].line), (Some("1.5"), 3));
    }
}
