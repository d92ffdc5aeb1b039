package headscalecopy

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// Role is the plan.LabelRole of the ConfigMap.
const Role = "headscale-copy"

// key is its one entry. The policy alone may fill a ConfigMap, unless it is compressed.
const key = "headscale.json.gz"

// maxSize bounds the entry once it is uncompressed.
const maxSize = 64 << 20

// A Copy has what decides access, and nothing that changes as often as whether a node is online.
type Copy struct {
	Server  string           `json:"server"`
	Users   []headscale.User `json:"users"`
	Devices []Device         `json:"devices"`
	// Policy is nil if Headscale does not show it, or if it could not be understood.
	Policy *policy.Document `json:"policy,omitempty"`
	// LacksGrants is as in [plan.Headscale].
	LacksGrants bool `json:"lacksGrants,omitempty"`
}

// A Device is a node of the tailnet. It has either a user or tags.
type Device struct {
	Name      string       `json:"name"`
	UserID    uint64       `json:"user,omitempty"`
	Tags      []string     `json:"tags,omitempty"`
	Addresses []netip.Addr `json:"addresses"`
	Expiry    time.Time    `json:"expiry,omitzero"`
}

// Name names a Tailnet's ConfigMap, in the controller's namespace.
func Name(tailnet string) string { return "tailnet-" + tailnet + "-headscale" }

// ConfigMap returns the copy of a reading. It goes with its Tailnet.
func ConfigMap(tailnet *v1alpha1.Tailnet, namespace string, reading *plan.Headscale) (*corev1.ConfigMap, error) {
	c := Copy{
		Server: tailnet.Spec.Server, Users: reading.Users, Policy: reading.Policy, LacksGrants: reading.LacksGrants,
	}
	for _, node := range reading.Nodes {
		c.Devices = append(c.Devices, Device{
			Name: node.GivenName, UserID: node.UserID, Tags: node.Tags, Addresses: node.Addresses, Expiry: node.Expiry,
		})
	}
	var data bytes.Buffer
	compressor := gzip.NewWriter(&data)
	if err := errors.Join(json.NewEncoder(compressor).Encode(c), compressor.Close()); err != nil {
		return nil, fmt.Errorf("encoding the copy of Headscale's users and policy: %w", err)
	}
	meta := plan.TailnetRef(tailnet.Name).ChildMeta(tailnet.UID, namespace, Name(tailnet.Name))
	meta.Labels[plan.LabelRole] = Role
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: meta,
		BinaryData: map[string][]byte{key: data.Bytes()},
	}, nil
}

// Parse reads such a ConfigMap.
func Parse(stored *corev1.ConfigMap) (*Copy, error) {
	c := &Copy{}
	text, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[key]))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(text, maxSize)).Decode(c)
	}
	if err != nil {
		return nil, fmt.Errorf("the ConfigMap %s/%s is damaged: %w", stored.Namespace, stored.Name, err)
	}
	return c, nil
}
