package keep

import "headway/syncer/internal/kube/manifest"

// spareEntries is how many objects that are no longer rendered may be remembered.
const spareEntries = 200

// Memory is what an app's generated objects were last rendered as. It serves for those that do not exist: so a preview,
// a sync and its retries agree, and a Secret that was deleted comes back with its password. It is not safe for concurrent use.
type Memory struct {
	objects map[identity]remembered
	// regenerated is apart, so that new values that were only previewed, or never applied, go nowhere.
	regenerated map[identity]remembered
	operation   string
}

type remembered struct {
	manifest *manifest.Manifest
	// key is that of the render's inputs.
	key string
}

func (m *Memory) get(in Input, t *template) map[string]any {
	entry, ok := m.regenerated[t.id]
	if !ok || len(in.Regenerate) == 0 || m.operation != in.ID {
		entry, ok = m.objects[t.id]
	}
	if !ok || t.runsOnce() && entry.key != in.Key {
		return nil
	}
	if content := entry.manifest.Object().Object; !t.needsNewName(content) {
		return content
	}
	return nil
}

// named reports whether this very template was given that name. The live object may differ from it, as through a webhook.
func (m *Memory) named(in Input, t *template, name string) bool {
	return m.get(in, t) != nil && m.objects[t.id].manifest != nil && m.objects[t.id].manifest.Ref.Name == name
}

func (m *Memory) remember(in Input, templates []*template, rendered rendering) {
	if m.objects == nil || len(m.objects) > len(templates)+spareEntries {
		m.objects = map[identity]remembered{}
	}
	into := m.objects
	if len(in.Regenerate) > 0 {
		if m.regenerated == nil || m.operation != in.ID {
			m.regenerated, m.operation = map[identity]remembered{}, in.ID
		}
		into = m.regenerated
	}
	for _, t := range templates {
		if o := rendered.byID[t.id]; o != nil && (o.live == nil || o.live.Owner != OtherApp) {
			into[t.id] = remembered{o.manifest, in.Key}
		}
	}
}
