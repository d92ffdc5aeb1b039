package router

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

const (
	receiptFormat = 3
	receiptKey    = "receipt.json"
)

// A receipt says that a router's creation is complete, and what it came to.
type receipt struct {
	Format    int       `json:"format"`
	RouterUID types.UID `json:"gatewayUID"`
	Identity  identity  `json:"identity"`
	// MintedKey is nil if the key is the admin's.
	MintedKey *v1alpha1.MintedKey `json:"mintedKey,omitempty"`
	// Objects are in the order of their creation.
	Objects []receiptItem `json:"objects"`
}

type receiptItem struct {
	child
	UID types.UID `json:"uid"`
}

func (r *receipt) configMap(meta metav1.ObjectMeta) (*corev1.ConfigMap, error) {
	text, err := json.MarshalIndent(r, "", "  ")
	return &corev1.ConfigMap{
		ObjectMeta: meta,
		Immutable:  new(true),
		Data:       map[string]string{receiptKey: string(text) + "\n"},
	}, err
}

// readReceipt returns the receipt in a ConfigMap, or why it is none of this router's.
func readReceipt(stored *corev1.ConfigMap, routerUID types.UID) (*receipt, plan.Problem) {
	text := []byte(stored.Data[receiptKey])
	// Other formats have other fields, and this one in common.
	var head struct{ Format int }
	r := &receipt{}
	switch known := json.Unmarshal(text, &head) == nil; {
	case known && head.Format > receiptFormat:
		return nil, condition.Becausef(v1alpha1.ReasonFreshBlocked,
			"the receipt %s has format %d, which only a newer controller reads; run that one, or %s",
			stored.Name, head.Format, recreateHint)
	case known && head.Format > 0 && head.Format < receiptFormat:
		return nil, condition.Becausef(v1alpha1.ReasonFreshBlocked,
			"the receipt %s has format %d, and this controller needs format %d; %s",
			stored.Name, head.Format, receiptFormat, recreateHint)
	case head.Format == receiptFormat && json.Unmarshal(text, r) == nil && r.RouterUID == routerUID && r.complete():
		return r, plan.Problem{}
	case madeFor(stored, routerUID):
		return nil, condition.Becausef(v1alpha1.ReasonFreshBlocked,
			"the ConfigMap %s is not a receipt of format %d; %s", stored.Name, receiptFormat, recreateHint)
	case r.complete() && r.RouterUID != "":
		return nil, condition.Becausef(v1alpha1.ReasonFreshBlocked,
			"a gateway adopts nothing, and the ConfigMap %s and the objects that it lists were not made for it, "+
				"but for an earlier one of its name, as after a restore from backup. "+
				"They serve the routes and names that they have, and get no updates. When a short outage suits you, "+
				"delete the gateway, run `kubectl -n %s delete "+
				"statefulset,service,configmap,secret,serviceaccount,role,rolebinding,pdb,netpol -l %s=%s`, "+
				"delete the node %s in Headscale, with those of any further replicas, and apply the gateway again",
			stored.Name, stored.Namespace, plan.LabelRouterUID, r.RouterUID, r.Identity.Hostname)
	}
	return nil, taken([]string{child{kindConfigMap, stored.Name}.String()})
}

func (r *receipt) complete() bool {
	for _, item := range r.Objects {
		if _, known := kinds[item.Kind]; !known || item.Name == "" || item.UID == "" {
			return false
		}
	}
	return len(r.Objects) > 0 && r.Identity.Tailnet != "" && len(r.Identity.Tags) > 0
}
