package reconcile

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// massDeletion is the fewest apps whose deletion is held, if they are also more than half of the set.
const massDeletion = 5

// The reasons of the condition DeletionHeld.
const (
	reasonMassDeletion   = "MassDeletion"
	reasonClusterRemoved = "ClusterRemoved"
)

// hold is a deletion that waits for a person. The zero value holds nothing.
type hold struct {
	// code confirms it.
	code, reason string
}

// approvals are the apps whose deletion may go ahead, each with who confirmed it, if that is known.
type approvals map[types.UID]string

func (a approvals) add(it *item, by string) { a[it.live.Object.UID], it.confirmedBy = by, by }

// guard holds the deletions that look like an accident, and adds those that may go ahead to approved.
// before is the reason of the last hold. A hold lasts although apps are added, or the new ones would outnumber the old.
func guard(set *api.ApplicationSet, p plan, before string, clusterVanished bool, approved approvals) hold {
	unwanted := slices.DeleteFunc(p.with(model.SetDelete), func(it *item) bool {
		_, ok := approved[it.live.Object.UID]
		return ok
	})
	if len(unwanted) == 0 {
		return hold{}
	}
	owned, wanted := 0, map[string]bool{}
	for _, it := range p {
		if it.live != nil && it.change != model.SetDeleting && metav1.IsControlledBy(it.live.Object, set) {
			owned++
		}
		if it.wanted != nil {
			wanted[deployment(&it.wanted.Object.Spec)] = true
		}
	}
	lost := slices.DeleteFunc(slices.Clone(unwanted), func(it *item) bool {
		return wanted[deployment(&it.live.Object.Spec)] && !namesItsObjects(it.live)
	})
	held := hold{code: deletionCode(unwanted)}
	switch answer := set.Annotations[api.AnnotationMassDeletion]; {
	case answer == "allow" || answer == held.code:
	case clusterVanished || before == reasonClusterRemoved:
		held.reason = reasonClusterRemoved
	case len(wanted) == 0 || (len(lost) >= massDeletion && (2*len(lost) > owned || before != "")):
		held.reason = reasonMassDeletion
	}
	if held.reason == "" {
		by, confirmed := strings.CutPrefix(set.Annotations[api.AnnotationMassDeletionBy], held.code+" ")
		if !confirmed {
			by = ""
		}
		for _, it := range unwanted {
			approved.add(it, by)
		}
		return hold{}
	}
	for _, it := range unwanted {
		it.change, it.note = model.SetHeld, "It is no longer generated. Its deletion waits for a person."
	}
	return held
}

// deployment is what an app deploys, and where. An app that is only renamed keeps it, so nothing is lost with the old name.
func deployment(spec *api.ApplicationSpec) string {
	// Helm values are raw JSON, whose keys come in one order only from a map.
	data, _ := json.Marshal([]any{fields.Plain(spec.AllSources()), spec.Destination}) // It was read from JSON.
	return string(data)
}

// namesItsObjects reports an app whose name may be that of a Helm release, so that a new name would replace its objects.
func namesItsObjects(app *peers.App) bool {
	for i, source := range app.Object.Spec.AllSources() {
		mayBeChart := i >= len(app.SourceTypes) || app.SourceTypes[i] == api.SourceHelm
		if mayBeChart && (source.Helm == nil || source.Helm.ReleaseName == "") {
			return true
		}
	}
	return false
}

// deletionCode stands for exactly these apps, so a confirmation never covers one that the person did not see.
// It begins with a letter, so that YAML reads it as text.
func deletionCode(unwanted plan) string {
	hash := sha256.New()
	for _, it := range unwanted {
		hash.Write([]byte(it.live.Object.UID))
	}
	return fmt.Sprintf("delete-%d-%s", len(unwanted), hex.EncodeToString(hash.Sum(nil)[:4]))
}
