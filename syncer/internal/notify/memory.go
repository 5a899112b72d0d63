package notify

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
)

const (
	// argoAnnotation is where Argo CD's notifications controller remembers what it has sent. Headway keeps the
	// same keys there for the triggers that both know, so that neither repeats the other after a switch.
	argoAnnotation = "notified.notifications.argoproj.io"
	// mostRemembered is how many keys each of the two annotations keeps of conditions that no longer hold.
	mostRemembered = 100
)

// sent has, for each key, the Unix time at which its message was saved.
type sent map[string]int64

// trim forgets the oldest, but none that would be sent again at once.
func (s sent) trim(holding map[string]bool) {
	old := slices.DeleteFunc(slices.Collect(maps.Keys(s)), func(key string) bool { return holding[key] })
	slices.SortFunc(old, func(a, b string) int { return cmp.Or(cmp.Compare(s[b], s[a]), cmp.Compare(a, b)) })
	for _, key := range old[min(len(old), mostRemembered):] {
		delete(s, key)
	}
}

// memory is what an Application records of its notifications. But for argo, it is the value of api.AnnotationNotified.
// Releases store it: add fields, but rename and remove none.
type memory struct {
	// App is a UID, so that a copy of the annotation means nothing on another app.
	App types.UID `json:"app"`
	// Serial counts the transactions that have saved messages.
	Serial int64 `json:"serial,omitempty"`
	// TakenOver is a Unix time. Trouble from before it is not reported.
	TakenOver int64 `json:"takenOver,omitempty"`
	// BesideArgo means that Argo CD's notifications controller was running at the last evaluation.
	BesideArgo bool     `json:"besideArgo,omitempty"`
	Stuck      *episode `json:"stuck,omitempty"`
	// Sent is for Headway's own triggers, and Status names the operation whose result was last made a commit status.
	Sent   sent   `json:"sent,omitempty"`
	Status string `json:"status,omitempty"`

	argo sent
	// known is false for an app that has never been evaluated.
	known bool
}

// episode is a time in which an app is stuck, for one cause or for several in turn.
type episode struct {
	Since int64 `json:"since"`
	// Code and Cause are of the last cause, and Operation the ID of the last operation at that time.
	Code      string `json:"code"`
	Cause     string `json:"cause"`
	Operation string `json:"operation,omitempty"`
}

// annotated is the part of one version of an Application that a memory is read from.
type annotated struct{ version, own, argo string }

func annotatedOf(version string, annotations map[string]string) annotated {
	return annotated{version, annotations[api.AnnotationNotified], annotations[argoAnnotation]}
}

func readMemory(uid types.UID, from annotated) *memory {
	m := &memory{}
	if m.known = json.Unmarshal([]byte(from.own), m) == nil && m.App == uid; !m.known {
		*m = memory{App: uid}
	}
	if json.Unmarshal([]byte(from.argo), &m.argo) != nil || m.argo == nil {
		m.argo = sent{}
	}
	if m.Sent == nil {
		m.Sent = sent{}
	}
	return m
}

func (m *memory) sentOf(builtIn bool) sent {
	if builtIn {
		return m.Sent
	}
	return m.argo
}

// record notes the message with this receipt as saved.
func (m *memory) record(r receipt, at time.Time) {
	m.Serial = max(m.Serial, r.Serial)
	if r.Status != "" {
		m.Status = r.Status
	} else {
		m.sentOf(r.BuiltIn)[r.Key] = at.Unix()
	}
}

// changes returns the annotations that differ from those it was read from. A nil one is removed.
func (m *memory) changes(from annotated) map[string]*string {
	changes := map[string]*string{}
	if own, _ := json.Marshal(m); string(own) != from.own { // Both have only plain fields.
		changes[api.AnnotationNotified] = new(string(own))
	}
	if !maps.Equal(m.argo, readMemory(m.App, from).argo) {
		if changes[argoAnnotation] = nil; len(m.argo) > 0 {
			argo, _ := json.Marshal(m.argo)
			changes[argoAnnotation] = new(string(argo))
		}
	}
	return changes
}
