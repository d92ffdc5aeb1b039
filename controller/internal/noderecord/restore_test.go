package noderecord

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestARecordKnowsWhetherItComesFromABackup(t *testing.T) {
	const abandon = "tsunaro.io/abandon-restore"
	seen := func(owner, state string) map[string]string {
		return map[string]string{"tsunaro.io/owner-seen": owner, "tsunaro.io/state-seen": state}
	}
	// The golden record's key was made at noon.
	for name, tc := range map[string]struct {
		annotations              map[string]string
		created                  time.Time
		AwaitsOwner, AwaitsState bool
	}{
		"the original":             {seen("own", "own"), noon, false, false},
		"a copy made at once":      {seen("old", "old"), noon, true, true},
		"a copy with its object":   {seen("own", "old"), noon.Add(time.Hour), false, true},
		"a copy that is all back":  {seen("own", "own"), noon.Add(time.Hour), false, false},
		"an unmarked original":     {nil, noon.Add(time.Second), false, false},
		"an unmarked copy":         {nil, noon.Add(time.Minute), true, true},
		"a copy that was given up": {map[string]string{abandon: "true"}, noon.Add(time.Hour), false, false},
	} {
		stored := golden(t)
		stored.UID = "own"
		stored.Annotations = tc.annotations
		stored.CreationTimestamp = metav1.NewTime(tc.created)
		// Writing the marks must not change what they say.
		for range 2 {
			record, err := Parse(stored)
			if err != nil {
				t.Fatal(err)
			}
			if record.AwaitsOwner != tc.AwaitsOwner || record.AwaitsState != tc.AwaitsState {
				t.Errorf("%s awaits its object: %t, and its state: %t",
					name, record.AwaitsOwner, record.AwaitsState)
			}
			stored.Annotations = record.marked()
		}
		if stored.Annotations[abandon] != "" {
			t.Errorf("%s would be given up again after the next restore", name)
		}
	}
}
