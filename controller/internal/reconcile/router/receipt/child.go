package receipt

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// The kinds that a router is made of.
const (
	KindSecret         = "Secret"
	KindServiceAccount = "ServiceAccount"
	KindRole           = "Role"
	KindRoleBinding    = "RoleBinding"
	KindBudget         = "PodDisruptionBudget"
	KindService        = "Service"
	KindConfigMap      = "ConfigMap"
	KindStatefulSet    = "StatefulSet"
)

var kinds = []string{
	KindSecret, KindServiceAccount, KindRole, KindRoleBinding, KindBudget, KindService, KindConfigMap, KindStatefulSet,
}

// A Child names an object in the controller's namespace.
type Child struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (c Child) String() string { return c.Kind + " " + c.Name }

// ChildOf names a planned object, which has its kind set.
func ChildOf(planned plan.Object) Child {
	return Child{Kind: planned.GetObjectKind().GroupVersionKind().Kind, Name: planned.GetName()}
}

// MadeFor reports whether an object has the label of this router.
func MadeFor(object plan.Object, routerUID types.UID) bool {
	return object.GetLabels()[plan.LabelRouterUID] == string(routerUID)
}

// Taken is the Problem of names that are someone else's.
func Taken(what []string) plan.Problem {
	return condition.Becausef(v1alpha1.ReasonFreshBlocked,
		"a router adopts nothing, and these were not made for it: %s. Remove them, or choose other names",
		strings.Join(what, ", "))
}
