package admission

import (
	"cmp"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// entry is one object of the input. It has an apiVersion and a kind.
type entry struct {
	*unstructured.Unstructured
	node *yaml.Node
}

// flatten returns the objects of a document: itself, or the items of a list. The items of a typed
// list may leave out their type, which is then implied.
func flatten(doc document, implied metav1.TypeMeta) ([]entry, error) {
	fields, ok := doc.value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("line %d: not a Kubernetes object: "+
			"want a mapping with apiVersion and kind (for several objects, use --- or a List)", doc.node.Line)
	}
	object := &unstructured.Unstructured{Object: fields}
	apiVersion := cmp.Or(object.GetAPIVersion(), implied.APIVersion)
	kind := cmp.Or(object.GetKind(), implied.Kind)
	switch {
	case kind == "":
		return nil, fmt.Errorf("line %d: not a Kubernetes object: it has no kind", doc.node.Line)
	case apiVersion == "":
		return nil, fmt.Errorf("line %d: this %s has no apiVersion", doc.node.Line, printable(kind))
	}
	// A forgotten --- merges two objects, and the first would vanish if the second is passed over.
	if line := repeatedKey(doc.node, "kind"); line != 0 {
		return nil, fmt.Errorf("line %d: kind is given twice: is a --- missing between two objects?", line)
	}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)

	itemKind, isList := strings.CutSuffix(kind, "List")
	if !isList {
		return []entry{{object, doc.node}}, nil
	}
	if itemKind == "" {
		return flattenItems(object, doc.node, metav1.TypeMeta{})
	}
	if k, violations := classify(apiVersion, itemKind); k == nil && violations == nil {
		return nil, nil
	}
	return flattenItems(object, doc.node, metav1.TypeMeta{APIVersion: apiVersion, Kind: itemKind})
}

func flattenItems(list *unstructured.Unstructured, node *yaml.Node, implied metav1.TypeMeta) ([]entry, error) {
	value, found := list.Object["items"]
	items, isSequence := value.([]any)
	if !found || (value != nil && !isSequence) {
		return nil, fmt.Errorf("line %d: a %s needs a list of objects under items", node.Line,
			printable(list.GetKind()))
	}
	if line := repeatedKey(node, "items"); line != 0 {
		return nil, fmt.Errorf("line %d: items is given twice", line)
	}
	_, itemNodes := child(node, "items")
	var entries []entry
	for i, item := range items {
		doc := document{item, &yaml.Node{Line: node.Line}}
		if itemNodes != nil && i < len(itemNodes.Content) {
			doc.node = resolve(itemNodes.Content[i])
		}
		inner, err := flatten(doc, implied)
		if err != nil {
			return nil, err
		}
		entries = append(entries, inner...)
	}
	return entries, nil
}
