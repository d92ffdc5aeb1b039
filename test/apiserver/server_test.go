package apiserver_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/apiserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMissingProgramsAreNamed(t *testing.T) {
	for _, assets := range []string{"", t.TempDir()} {
		t.Setenv("KUBEBUILDER_ASSETS", assets)
		_, err := apiserver.Start(apiserver.Options{})
		if err == nil || !strings.Contains(err.Error(), "KUBEBUILDER_ASSETS") {
			t.Errorf("with assets in %q: got %v, want an error that names the variable", assets, err)
		}
	}
}

func TestServerIsPrivateAndEnforcesPermissions(t *testing.T) {
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	t.Setenv("KUBECONFIG", t.TempDir())
	t.Setenv("GOGC", "100")
	server, err := apiserver.Start(apiserver.Options{Kinds: []string{v1alpha1.KindTailnetSite}})
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	ctx := t.Context()
	admin := server.Client()

	if got := os.Getenv("GOGC"); got != "100" {
		t.Errorf("a program that the test starts now would run with GOGC=%s", got)
	}
	if host := server.Config().Host; !strings.HasPrefix(host, "https://127.0.0.1:") {
		t.Errorf("the server is at %s, want loopback", host)
	}
	must(t, admin.List(ctx, &v1alpha1.TailnetSiteList{}))
	if err := admin.List(ctx, &v1alpha1.TailnetList{}); !meta.IsNoMatchError(err) {
		t.Errorf("listing a kind that was not chosen: got %v, want no such kind", err)
	}

	config, err := server.ServiceAccountConfig("default", "robot")
	must(t, err)
	robot, err := client.New(config, client.Options{})
	must(t, err)
	named := metav1.ObjectMeta{Namespace: "default", Name: "robot"}
	create := func(m metav1.ObjectMeta) error {
		return robot.Create(ctx, &corev1.ConfigMap{ObjectMeta: m}, client.DryRunAll)
	}
	if err := create(named); !apierrors.IsForbidden(err) {
		t.Errorf("with no role: got %v, want forbidden", err)
	}

	must(t, admin.Create(ctx, &rbacv1.Role{ObjectMeta: named, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"create"}},
	}}))
	must(t, admin.Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: named,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: "robot"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: "robot"}},
	}))
	created := func(context.Context) (bool, error) { return create(named) == nil, nil }
	must(t, wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, created))

	named.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "v1", Kind: "Secret", Name: "owner", UID: "1", BlockOwnerDeletion: new(true)},
	}
	if err := create(named); !apierrors.IsForbidden(err) {
		t.Errorf("blocking an owner's deletion with no right to its finalizers: got %v, want forbidden", err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
