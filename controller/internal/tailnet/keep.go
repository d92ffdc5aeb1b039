package tailnet

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
	"github.com/tailmoor/tailmoor/controller/plan"
)

// The roles of the ConfigMaps in which policies are kept. Only the accepted
// base goes with the Tailnet: the others are the admin's way back.
const roleAcceptedBase, rolePrevious, roleOverwritten = "accepted-base", "previous-policy", "overwritten-policy"

// noPolicy is saved for a Headscale that has none. Putting the empty text back
// would change nothing until Headscale restarts.
const noPolicy = "// Headscale had no policy, which allows everything.\n{}\n"

func (p *pass) keeper(name, role, text string) *corev1.ConfigMap {
	uid := p.object.UID
	if role != roleAcceptedBase {
		uid = ""
	}
	keeper := &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: p.ref().ChildMeta(uid, p.Cluster.Namespace, name),
		Data:       map[string]string{plan.KeyPolicy: text},
	}
	keeper.Labels[plan.LabelRole] = role
	return keeper
}

// acceptBase keeps the present base for when it is next missing or broken.
func (p *pass) acceptBase(ctx context.Context, rendered *plan.Policy) error {
	if rendered.BaseProblem.Exists() {
		return nil
	}
	if _, err := kube.Apply(ctx, p.Cluster, p.keeper(planner.AcceptedBaseName(p.object.Name), roleAcceptedBase, rendered.Base.Text())); err != nil {
		return fmt.Errorf("the base policy could not be kept to fall back on: %w", err)
	}
	return nil
}

func (p *pass) forgetBase(ctx context.Context) error {
	kept := &corev1.ConfigMap{}
	if err := p.Cluster.Get(ctx, p.own(planner.AcceptedBaseName(p.object.Name)), kept); err != nil {
		return client.IgnoreNotFound(err)
	}
	if owner, ours := plan.OwnerOf(kept); !ours || owner != p.ref() || kept.Labels[plan.LabelRole] != roleAcceptedBase {
		return nil
	}
	return p.Cluster.Remove(ctx, kept)
}

func (p *pass) liveText() string {
	if strings.TrimSpace(p.live.Text) == "" {
		return noPolicy
	}
	return p.live.Text
}

// keepPrevious saves the live policy unless one was saved before, and reports
// whether the saved one is the live one.
func (p *pass) keepPrevious(ctx context.Context) (bool, error) {
	desired := p.keeper(p.object.Spec.Policy.BaseConfigMap+"-previous", rolePrevious, p.liveText())
	saved, err := kube.Current(ctx, p.Cluster, desired)
	if saved.Labels[plan.LabelRole] == rolePrevious {
		// Perhaps by another Tailnet that had this base.
		return saved.Data[plan.KeyPolicy] == p.liveText(), nil
	}
	if err == nil {
		_, err = kube.ApplyOver(ctx, p.Cluster, desired, saved)
	}
	return true, err
}

// keepOverwritten saves a policy that was changed by hand, and says where. A
// failure does not hold up the repair.
func (p *pass) keepOverwritten(ctx context.Context) string {
	name := p.object.Spec.Policy.BaseConfigMap + "-overwritten"
	if _, err := kube.Apply(ctx, p.Cluster, p.keeper(name, roleOverwritten, p.liveText())); err != nil {
		return "its text could not be kept: " + err.Error()
	}
	return "its text is in the ConfigMap " + name
}
