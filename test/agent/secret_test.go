package agent_test

import (
	"bytes"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/apiserver"
)

var stateMeta = metav1.ObjectMeta{Namespace: "default", Name: "web-state"}

func emptySecret() *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: stateMeta}
	secret.Labels = map[string]string{"owner": "controller"}
	secret.Annotations = map[string]string{"note": "kept"}
	secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "owner", UID: "1"}}
	return secret
}

// inPods gives the site a state Secret and an account that may touch nothing else.
func (s *site) inPods(server *apiserver.Server) (asPod func(uid string) func(*agent.Options)) {
	t := s.t
	kube := server.Client()
	account := &corev1.ServiceAccount{ObjectMeta: stateMeta}
	for _, object := range []client.Object{
		account, emptySecret(),
		&rbacv1.Role{ObjectMeta: stateMeta, Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{stateMeta.Name},
			Verbs: []string{"get", "patch"},
		}}},
		&rbacv1.RoleBinding{
			ObjectMeta: stateMeta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: stateMeta.Name},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: stateMeta.Namespace, Name: stateMeta.Name}},
		},
	} {
		check(t, kube.Create(t.Context(), object))
	}
	token := new(authenticationv1.TokenRequest)
	check(t, kube.SubResource("token").Create(t.Context(), account, token))
	s.project("account", map[string][]byte{
		"token": []byte(token.Status.Token), "ca.crt": server.Config().CAData, "namespace": []byte(stateMeta.Namespace),
	})
	s.envelope.Node.State = envelope.State{Secret: stateMeta.Name}
	s.write()
	return func(uid string) func(*agent.Options) {
		return func(o *agent.Options) {
			o.Pod = agent.Pod{UID: uid, APIServer: server.Config().Host, ServiceAccountDir: s.dir + "/account"}
		}
	}
}

func TestPodsShareAStateSecretOneAtATime(t *testing.T) {
	s := echoSite(t)
	server := must(apiserver.Start(apiserver.Options{Kinds: []string{}}))(t)
	t.Cleanup(func() { check(t, server.Stop()) })
	kube := server.Client()
	asPod := s.inPods(server)
	secret := func() *corev1.Secret {
		secret := &corev1.Secret{ObjectMeta: stateMeta}
		check(t, kube.Get(t.Context(), client.ObjectKeyFromObject(secret), secret))
		return secret
	}

	first := s.start(asPod("first"))
	node := first.ready().Node
	if got := secret(); len(got.Data) != 1 || got.Labels["owner"] == "" || got.Annotations["note"] == "" ||
		len(got.OwnerReferences) != 1 {
		t.Fatalf("want the state saved and the rest untouched, got %d keys and %+v", len(got.Data), got.ObjectMeta)
	}

	saved := secret().Data["state.json"]
	check(t, kube.Delete(t.Context(), emptySecret()))
	check(t, kube.Create(t.Context(), emptySecret()))
	eventually(t, "the state is written back", func() bool { return bytes.Equal(secret().Data["state.json"], saved) })

	second := s.start(asPod("second"))
	second.inState(envelope.NodeWaitingForLease, `"first"`)
	first.stop()
	wantSameNode(t, second.ready().Node, node)

	// With a connection open, a drain would take its whole timeout.
	peer := s.peer("alice")
	wantBackend(t, dial(t, peer, second.reach(peer, 7)), "echo")
	usurp := client.RawPatch(
		types.MergePatchType,
		[]byte(`{"metadata": {"annotations": {"tsunaro.io/state-holder": "third"}}}`),
	)
	check(t, kube.Patch(t.Context(), secret(), usurp))
	if err := second.wait(); err == nil {
		t.Error("an agent that lost its lease ends without an error")
	} else {
		wantText(t, err.Error(), "taken over")
	}
	if holder := secret().Annotations["tsunaro.io/state-holder"]; holder != "third" {
		t.Errorf("the holder is %q, want it left alone", holder)
	}
}
