package receipt

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

const (
	// Format is the only one that is read and written.
	Format  = 3
	dataKey = "receipt.json"
)

// A Receipt says that a router's creation is complete, and what it came to.
type Receipt struct {
	Format    int       `json:"format"`
	RouterUID types.UID `json:"gatewayUID"`
	Identity  Identity  `json:"identity"`
	// MintedKey is nil if the key is the admin's.
	MintedKey *v1alpha1.MintedKey `json:"mintedKey,omitempty"`
	// Objects are in the order of their creation.
	Objects []Item `json:"objects"`
}

// An Item is an object that was created.
type Item struct {
	Child
	UID types.UID `json:"uid"`
}

// ConfigMap returns the receipt in the form in which it is stored.
func (r *Receipt) ConfigMap(meta metav1.ObjectMeta) (*corev1.ConfigMap, error) {
	text, err := json.MarshalIndent(r, "", "  ")
	return &corev1.ConfigMap{
		ObjectMeta: meta,
		Immutable:  new(true),
		Data:       map[string]string{dataKey: string(text) + "\n"},
	}, err
}

// Read returns the receipt in a ConfigMap, or why it is none of this router's.
func Read(stored *corev1.ConfigMap, routerUID types.UID) (*Receipt, plan.Problem) {
	text := []byte(stored.Data[dataKey])
	// Other formats have other fields, and this one in common.
	var head struct{ Format int }
	r := &Receipt{}
	switch known := json.Unmarshal(text, &head) == nil; {
	case known && head.Format > Format:
		return nil, condition.Becausef(v1alpha1.ReasonFreshBlocked,
			"the receipt %s has format %d, which only a newer controller reads; run that one, or %s",
			stored.Name, head.Format, RecreateHint)
	case known && head.Format > 0 && head.Format < Format:
		return nil, condition.Becausef(v1alpha1.ReasonFreshBlocked,
			"the receipt %s has format %d, and this controller needs format %d; %s",
			stored.Name, head.Format, Format, RecreateHint)
	case head.Format == Format && json.Unmarshal(text, r) == nil && r.RouterUID == routerUID && r.complete():
		return r, plan.Problem{}
	case MadeFor(stored, routerUID):
		return nil, condition.Becausef(v1alpha1.ReasonFreshBlocked,
			"the ConfigMap %s is not a receipt of format %d; %s", stored.Name, Format, RecreateHint)
	case r.complete() && r.RouterUID != "":
		return nil, condition.Becausef(v1alpha1.ReasonFreshBlocked,
			"a router adopts nothing, and the ConfigMap %s and the objects that it lists were not made for it, "+
				"but for an earlier one of its name, as after a restore from backup. "+
				"They serve the routes and names that they have, and get no updates. When a short outage suits you, "+
				"delete the router, run `kubectl -n %s delete "+
				"statefulset,service,configmap,secret,serviceaccount,role,rolebinding,pdb,netpol -l %s=%s`, "+
				"delete the node %s in Headscale, with those of any further replicas, and apply the router again",
			stored.Name, stored.Namespace, plan.LabelRouterUID, r.RouterUID, r.Identity.Hostname)
	}
	return nil, Taken([]string{Child{KindConfigMap, stored.Name}.String()})
}

func (r *Receipt) complete() bool {
	for _, item := range r.Objects {
		if !slices.Contains(kinds, item.Kind) || item.Name == "" || item.UID == "" {
			return false
		}
	}
	return len(r.Objects) > 0 && r.Identity.Tailnet != "" && len(r.Identity.Tags) > 0
}
