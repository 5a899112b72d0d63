package application

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
)

// learnDecrypted has the values masked that another process has decrypted, and that live objects still hold. A pod's status and
// its events repeat them. Each object is read once, as later values come from this process's own renders.
func (w *Workspace) learnDecrypted(ctx context.Context, view *kube.View, items []diff.Item) error {
	for _, item := range items {
		if item.Live == nil || !item.Live.Health.Decrypted {
			continue
		}
		// An old ReplicaSet has the annotation too.
		for _, entry := range append([]*kube.Entry{item.Live}, view.Children(item.Live.UID)...) {
			if _, known := w.learned.Load(entry.UID); known || !entry.Health.Decrypted {
				continue
			}
			live, err := view.Get(ctx, entry.Ref)
			if err != nil {
				return err
			}
			if live != nil {
				w.Hidden().Add(decryptedTexts(live))
			}
			w.learned.Store(entry.UID, true)
		}
	}
	return nil
}

// decryptedTexts leaves out what is too short to tell from other text, and the object's own name.
func decryptedTexts(obj *unstructured.Unstructured) (texts []string) {
	for _, path := range manifest.Matching(obj.Object, manifest.Inherited(manifest.Patterns(obj.Object))) {
		value, _ := fields.Get(obj.Object, path)
		fields.Walk([]any{value}, func(inner fields.Path, value any) {
			// Where a whole block is masked, most of its short values are not the secret.
			shortest := 8
			if len(inner) == 1 {
				shortest = 4
			}
			switch value.(type) {
			case string, int64:
				if text := fmt.Sprint(value); len(text) >= shortest && !strings.Contains(obj.GetNamespace()+"/"+obj.GetName(), text) {
					texts = append(texts, text)
				}
			}
		})
	}
	return texts
}
