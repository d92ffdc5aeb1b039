package noderecord

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

const (
	recordFormat = 1
	recordKey    = "record.json"
	// Role is the plan.LabelRole of a record's ConfigMap.
	Role = "node-record"
	// labelTag finds the records of one tag in one Tailnet.
	labelTag = v1alpha1.Group + "/tag-digest"
)

// Record is what one replica was given. It holds no secret. It goes by the
// object's name and not its UID, so that it survives a restore from backup.
type Record struct {
	Format   int      `json:"format"`
	Owner    plan.Ref `json:"owner"`
	Tailnet  string   `json:"tailnet"`
	Server   string   `json:"server"`
	Tag      string   `json:"tag"`
	Hostname string   `json:"hostname"`
	// Names are the object's DNS names, which are kept for it after a restore.
	Names []string `json:"names,omitempty"`
	// Registration identifies the node's current registration. It is empty between two of them.
	Registration string `json:"registration,omitempty"`
	// Pending is the expiry of a key that was asked for and may exist. It is
	// all that is known of a key whose answer was lost.
	Pending time.Time `json:"pending,omitzero"`
	// Keys has the newest last.
	Keys  []Key  `json:"keys,omitempty"`
	Nodes []Node `json:"nodes,omitempty"`

	// Stored is the ConfigMap that it was read from, or nil.
	Stored *corev1.ConfigMap `json:"-"`
	// AwaitsOwner means that the record comes from a backup, and its object has yet to take it up.
	AwaitsOwner bool `json:"-"`
	// AwaitsState means that it comes from a backup, and its state Secret has yet to be seen.
	AwaitsState bool `json:"-"`
}

// Key is a pre-auth key. Ids repeat between servers, and prefixes do not.
type Key struct {
	ID      string    `json:"id"`
	Prefix  string    `json:"prefix"`
	Renew   time.Time `json:"renew"`
	Expires time.Time `json:"expires"`
}

// minted is when the key was asked for. It is renewed halfway from then to its expiry.
func (k Key) minted() time.Time { return k.Renew.Add(-k.Expires.Sub(k.Renew)) }

// Node joined with one of the keys.
type Node struct {
	ID         string       `json:"id"`
	MachineKey string       `json:"machineKey"`
	Addresses  []netip.Addr `json:"addresses"`
}

// Enrollment is the record as the plan sees it.
func (r *Record) Enrollment() plan.Enrollment {
	enrollment := plan.Enrollment{
		Tag: r.Tag, Hostname: r.Hostname, Registration: r.Registration, Names: r.Names, Restored: r.AwaitsOwner,
	}
	if len(r.Keys) > 0 {
		enrollment.Since = r.Keys[0].minted()
	}
	if len(r.Nodes) > 0 && r.Owner.Kind == v1alpha1.KindTailnetIngress {
		enrollment.NodeID = r.Nodes[0].ID
		enrollment.Addresses = r.Nodes[0].Addresses
	}
	return enrollment
}

func shortDigest(text string) string { return fmt.Sprintf("%.10x", sha256.Sum256([]byte(text))) }

// NameOf names the ConfigMap of a replica's record.
func NameOf(owner plan.Ref) string {
	return strings.Join([]string{"node", owner.Namespace, owner.WorkloadName(), shortDigest(owner.String())}, "-")
}

// Parse reads the record in a ConfigMap. It returns nil for any other ConfigMap.
func Parse(stored *corev1.ConfigMap) (*Record, error) {
	if stored.Labels[plan.LabelRole] != Role {
		return nil, nil
	}
	record := &Record{Stored: stored}
	err := json.Unmarshal([]byte(stored.Data[recordKey]), record)
	if err != nil || record.Format != recordFormat || NameOf(record.Owner) != stored.Name {
		return nil, fmt.Errorf(
			"the ConfigMap %s/%s is not a node record of format %d; restore it, or delete it and its node in Headscale",
			stored.Namespace, stored.Name, recordFormat)
	}
	record.readMarks()
	return record, nil
}

// Sibling returns the stored record if it is that of another replica of the same object.
func (r *Record) Sibling(stored corev1.ConfigMap) *Record {
	if other, _ := Parse(&stored); other != nil && other.Owner != r.Owner && other.Owner.Object() == r.Owner.Object() {
		return other
	}
	return nil
}

// TagLabels select the records that have the tag of this one.
func (r *Record) TagLabels() map[string]string {
	return map[string]string{labelTag: shortDigest(r.Tailnet + " " + r.Tag)}
}

// ConfigMap returns what is to be stored, and whether that differs from what is.
func (r *Record) ConfigMap(namespace string) (*corev1.ConfigMap, bool, error) {
	r.Format = recordFormat
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return nil, false, err
	}
	data := map[string]string{recordKey: string(text)}
	if r.Stored == nil {
		labels := r.TagLabels()
		labels[plan.LabelManagedBy] = plan.ManagedBy
		labels[plan.LabelRole] = Role
		meta := metav1.ObjectMeta{Namespace: namespace, Name: r.Name(), Labels: labels}
		return &corev1.ConfigMap{ObjectMeta: meta, Data: data}, true, nil
	}
	next := r.Stored.DeepCopy()
	next.Data = data
	next.Annotations = r.marked()
	return next, r.Stored.Data[recordKey] != data[recordKey] || !maps.Equal(r.Stored.Annotations, next.Annotations), nil
}

// Holding is what an object may keep. With a Tailnet alone, that Tailnet is
// missing: the object keeps what it has from it, and nothing from another.
type Holding struct{ Tailnet, Server, Tag string }

// IsFor reports whether the record has just what may be kept.
func (r *Record) IsFor(h Holding) bool {
	return r.Tailnet == h.Tailnet && SameServer(r.Server, h.Server) && r.Tag == h.Tag
}

// SameServer reports whether an agent keeps its identity when its server's URL goes from a to b.
func SameServer(a, b string) bool { return strings.TrimRight(a, "/") == strings.TrimRight(b, "/") }

// AddKey notes the key that Pending announced.
func (r *Record) AddKey(key headscale.PreAuthKey, lifetime time.Duration) {
	r.Keys = append(r.Keys,
		Key{ID: key.ID, Prefix: key.Prefix, Renew: r.Pending.Add(-lifetime / 2), Expires: r.Pending})
	r.Registration = cmp.Or(r.Registration, shortDigest(key.Prefix))
	r.Pending = time.Time{}
}

// Reset ends the node's registration, once its keys and nodes have gone.
func (r *Record) Reset() {
	r.Registration = ""
	r.Pending = time.Time{}
	r.Keys = nil
	r.Nodes = nil
}

// Asked reports whether a key was made for the record, even if the answer was lost.
func (r *Record) Asked(key headscale.PreAuthKey) bool {
	return r.hasKey(key.ID, key.Prefix) || r.IsPending(key)
}

// IsPending reports whether a key is the one that Pending announced.
func (r *Record) IsPending(key headscale.PreAuthKey) bool {
	return !r.Pending.IsZero() && key.Expiration.Equal(r.Pending) && slices.Equal(key.Tags, []string{r.Tag})
}
