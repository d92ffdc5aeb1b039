package tailnet_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/pki"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	workingSecret = "tailnet-$W-working-key"
	pathKeys      = "/api/v1/apikey"
	pathExpire    = "/api/v1/apikey/expire"
	pathProve     = "/api/v1/health"
)

// storedKey returns the prefix of the key in the working Secret.
func (w world) storedKey() string {
	prefix, _ := headscale.APIKeyPrefix(string(w.secret(workingSecret).Data["apiKey"]))
	return prefix
}

// mintedKeys returns the prefixes of the controller's keys. The server starts with two others.
func (w world) mintedKeys() (live, expired []string) {
	w.T.Helper()
	keys, err := w.Headscale.Client.APIKeys(w.T.Context())
	w.Must(err)
	for _, key := range keys[2:] {
		if key.Expiration.After(time.Now()) {
			live = append(live, key.Prefix)
		} else {
			expired = append(expired, key.Prefix)
		}
	}
	return live, expired
}

// soleKey waits until the stored key is the only live one, and another than old.
func (w world) soleKey(old string) (stored string) {
	w.T.Helper()
	w.Eventually("there is one working key", func() error {
		live, _ := w.mintedKeys()
		stored = w.storedKey()
		if stored == old {
			return fmt.Errorf("the Secret still has %q", old)
		}
		return differs([]string{stored}, live)
	})
	w.has("ApiReachable=True", "ApiKeyValid=True/KeyValid")
	return stored
}

func (w world) noKeys() {
	w.T.Helper()
	live, _ := w.mintedKeys()
	equal(w, "live API keys", nil, live)
	equal(w, "the working Secret's UID", "", w.secret(workingSecret).UID)
}

// ageKey backdates the key, whose lifetime is 720 hours.
func (w world) ageKey(age time.Duration) {
	w.T.Helper()
	patch := fmt.Appendf(nil, `{"stringData":{"mintedAt":%q}}`, time.Now().Add(-age).Format(time.RFC3339))
	w.Must(w.Client.Patch(w.T.Context(), &corev1.Secret{ObjectMeta: w.own(workingSecret)},
		client.RawPatch(types.MergePatchType, patch)))
}

func TestTheWorkingKeyIsMintedFromABootstrapKeyThatIsOnlyRead(t *testing.T) {
	w := start(t, options{Spec: `{apiKeyLifetime: 48h}`})
	w.soleKey("")
	if left := time.Until(w.status().APIKeyExpiresAt.Time); left < 47*time.Hour || left > 48*time.Hour {
		t.Errorf("the key expires in %s, want 48h", left)
	}
	for _, write := range w.OwnWrites() {
		if strings.Contains(write.Path, "bootstrap") {
			t.Errorf("the bootstrap Secret was written: %s", write)
		}
	}
	w.Must(w.Headscale.Client.WithKey(w.Headscale.APIKey).CheckKey(t.Context()))

	// From here on the Tailnet does without it, renewals included.
	bootstrap, _ := headscale.APIKeyPrefix(w.Headscale.APIKey)
	w.Must(w.Headscale.Client.ExpireAPIKey(t.Context(), bootstrap))
	w.deleteSecret("$W-bootstrap")
	old := w.storedKey()
	w.ageKey(25 * time.Hour)
	w.soleKey(old)
}

func TestAtHalfLifeTheNewKeyIsProvedAndStoredBeforeTheOldIsExpired(t *testing.T) {
	w := start(t, options{})
	old := w.soleKey("")
	w.ageKey(359 * time.Hour)
	w.Polls(3)
	equal(w, "the key before its half-life", old, w.storedKey())

	w.Headscale.ResetCalls()
	lift := w.Headscale.Inject(tailnet.Fault{Path: pathExpire, Hang: true})
	w.ageKey(361 * time.Hour)
	w.Until("the old key is being expired", func() bool { return w.Headscale.CountCalls("", pathExpire) > 0 })
	live, _ := w.mintedKeys()
	equal(w, "the live keys", []string{old, w.storedKey()}, live)
	calls := w.Headscale.Calls()
	equal(w, "the call after minting", pathProve,
		calls[slices.Index(calls, tailnet.Call{Method: http.MethodPost, Path: pathKeys})+1].Path)
	lift()
	w.soleKey(old)
}

func TestAFailureAtAnyStepOfARenewalLeavesNoStrayKey(t *testing.T) {
	t.Parallel()
	inHeadscale := func(fault tailnet.Fault) func(world) {
		fault.Status = http.StatusInternalServerError
		fault.Body = internalError
		fault.Times = 1
		return func(w world) { w.Headscale.Inject(fault) }
	}
	atWrite := func(n int32, decide func(world) fixture.Fate) func(world) {
		return func(w world) {
			var seen atomic.Int32
			w.T.Cleanup(w.Intercept(func(write fixture.Write) fixture.Fate {
				if strings.HasSuffix(write.Path, w.expand(workingSecret)) && seen.Add(1) == n {
					return decide(w)
				}
				return fixture.Pass
			}))
		}
	}
	steps := map[string]func(world){
		"minting": inHeadscale(tailnet.Fault{Method: http.MethodPost, Path: pathKeys}),
		"the answer to minting": inHeadscale(tailnet.Fault{
			Method:      http.MethodPost,
			Path:        pathKeys,
			AfterEffect: true,
		}),
		"listing":                inHeadscale(tailnet.Fault{Method: http.MethodGet, Path: pathKeys}),
		"expiring":               inHeadscale(tailnet.Fault{Path: pathExpire}),
		"the answer to expiring": inHeadscale(tailnet.Fault{Path: pathExpire, AfterEffect: true}),
		"proving": atWrite(1, func(w world) fixture.Fate {
			inHeadscale(tailnet.Fault{Path: pathProve})(w)
			return fixture.Pass
		}),
	}
	for n := int32(1); n <= 3; n++ {
		steps[fmt.Sprint("write ", n)] = atWrite(n, func(world) fixture.Fate { return fixture.Fail })
		steps[fmt.Sprint("the answer to write ", n)] = atWrite(n, func(world) fixture.Fate {
			return fixture.LoseAnswer
		})
	}
	for name, inject := range steps {
		t.Run(name, func(t *testing.T) {
			w := start(t, options{Spec: policyOff})
			old := w.soleKey("")
			inject(w)
			w.ageKey(400 * time.Hour)
			w.has("ApiKeyValid=True/RenewalFailed")
			if _, expired := w.mintedKeys(); slices.Contains(expired, w.storedKey()) {
				t.Error("the stored key has been expired")
			}
			w.soleKey(old)
		})
	}
}

func TestAKeyThatCannotBeRenewedGoesOnWorking(t *testing.T) {
	w := start(t, options{})
	old := w.soleKey("")
	lift := w.breakCall(http.MethodPost, pathKeys)
	w.ageKey(400 * time.Hour)
	w.Says(w.Tailnet(), "ApiKeyValid=True/RenewalFailed", "disk I/O error")
	w.Ready(w.publish("a"))
	lift()
	w.soleKey(old)
}

func TestALostKeyIsReplaced(t *testing.T) {
	w := start(t, options{})
	first := w.soleKey("")
	w.Must(w.Headscale.Client.ExpireAPIKey(t.Context(), first))
	second := w.soleKey(first)

	w.deleteSecret(workingSecret)
	w.Until("the Secret has a new key", func() bool { return !slices.Contains([]string{"", second}, w.storedKey()) })
	w.soleKey(second)
	equal(w, "an outage was reported", false, slices.Contains(w.Events(w.Tailnet()), "ApiUnreachable"))
}

func TestWithoutAUsableBootstrapKeyTheStatusSaysWhatToDo(t *testing.T) {
	w := start(t, options{Spec: `{apiSecretRef: {name: $W-later}}`})
	web := w.publish("web")
	w.Says(w.Tailnet(), "ApiKeyValid=False/NoAPIKey", "$W-later", "missing", "headscale apikeys create")
	w.has("ApiReachable=True", "PolicyApplied=False/NoAPIKey", "HeadscaleCompatible=Unknown", "PolicyMode=Unknown")
	w.Condition(web, "Ready=False/NoAPIKey")

	w.SetSecret(fixture.Namespace, w.Name+"-later", map[string]string{
		"apiKey": "hskey-api-" + strings.Repeat("a", 12) + "-" + strings.Repeat("b", 64),
	})
	w.Says(w.Tailnet(), "ApiKeyValid=False/NoAPIKey", "refuses")
	equal(w, "policy writes", 0, w.puts())

	w.SetSecret(fixture.Namespace, w.Name+"-later", map[string]string{"apiKey": "\ufeff" + w.Headscale.APIKey + "\r\n"})
	w.Ready(web)
}

func TestAWorkingSecretThatCannotBeWrittenIsReportedAndCostsNoKey(t *testing.T) {
	w := start(t, options{Spec: `{apiSecretRef: {name: $W-later}}`})
	lift := w.Intercept(func(write fixture.Write) fixture.Fate {
		if strings.Contains(write.Path, "/secrets") && write.Mentions(w.expand(workingSecret)) {
			return fixture.Fail
		}
		return fixture.Pass
	})
	w.Patch(w.Tailnet(), `{apiSecretRef: {name: $W-bootstrap}}`)
	w.Says(w.Tailnet(), "ApiKeyValid=False/NoAPIKey", "storing the working API key")
	equal(w, "keys minted", 0, w.Headscale.CountCalls(http.MethodPost, pathKeys))
	lift()
	w.soleKey("")
}

func TestAMissingOrWrongCANeverMeansTheSystemsRoots(t *testing.T) {
	w := start(t, options{Spec: `{caConfigMapRef: {name: $W-later}}`})
	w.Says(w.Tailnet(), "ApiReachable=False/ServerCAMissing", "$W-later")
	w.SetConfigMap(fixture.Namespace, w.Name+"-later", "ca.crt", string(pki.NewCA("other").PEM()))
	w.Says(w.Tailnet(), "ApiReachable=False/ApiUnreachable", "certificate")
	equal(w, "calls", 0, w.Headscale.CountCalls("", ""))
	w.SetConfigMap(fixture.Namespace, w.Name+"-later", "ca.crt", string(w.Headscale.CAPEM))
	w.soleKey("")
}

func TestChangingTheAPIURLRestartsNoAgent(t *testing.T) {
	w := start(t, options{})
	web := w.publish("web")
	w.Ready(web)
	key := w.soleKey("")
	w.Patch(w.Tailnet(), `{apiUrl: "`+w.Headscale.URL+`/wrong"}`)
	w.Says(w.Tailnet(), "ApiReachable=False", "/wrong")
	w.Patch(w.Tailnet(), `{apiUrl: "`+w.Headscale.URL+`/"}`)
	w.settle()
	w.Ready(web)
	equal(w, "Pods started", 1, len(w.Node.Starts(web)))
	equal(w, "the working key", key, w.soleKey(""))
	w.noDrift()
}
