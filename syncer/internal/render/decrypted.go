package render

import (
	"context"
	"slices"

	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render/worker"
)

// dataKey opens a SOPS file's envelope, or says in the answer why not. The fingerprint changes when a key comes or goes.
func (in *inputs) dataKey(ctx context.Context, envelope string) (fingerprint, worker.Answer, error) {
	if !in.Trusted {
		return fingerprint{}, in.withhold("it is encrypted with SOPS, and is decrypted only by the server, for someone who may change the app"), nil
	}
	in.expose(Decrypted)
	opened, err := in.renderer.keyring.Open(ctx, in.Settings.SOPSKeys, in.project(), envelope)
	answer := worker.Answer{Data: opened.Key}
	if opened.Err != nil {
		answer.Err = opened.Err.Error()
	}
	return fingerprint{value: digestOf(string(answer.Data), answer.Err)}, answer, err
}

// hide has the texts masked that the renders have looked up or decrypted.
func (c *call) hide(parts []*part, resolved []*resolved) {
	var texts []string
	for i, p := range parts {
		if p != nil {
			texts = append(texts, p.output.Marks.Texts...)
		}
		if r := resolved[i]; r != nil {
			texts = append(texts, r.Hidden...)
			for _, marks := range r.marks {
				texts = append(texts, marks.Texts...)
			}
		}
	}
	c.Hidden.Add(texts)
}

// marked annotates the manifests that hold decrypted values. An object that none of the renders knows by its name,
// as that has a random part, gets the patterns of all of its kind.
func marked(manifests []*manifest.Manifest, all []worker.Marks) []*manifest.Manifest {
	if !slices.ContainsFunc(all, func(marks worker.Marks) bool { return len(marks.Fields) > 0 }) {
		return manifests
	}
	manifests = slices.Clone(manifests)
	for i, m := range manifests {
		known := slices.ContainsFunc(all, func(marks worker.Marks) bool { _, ok := marks.Fields[m.Ref]; return ok })
		var patterns []string
		for _, marks := range all {
			if patterns = append(patterns, marks.Fields[m.Ref]...); known {
				continue
			}
			for ref, more := range marks.Fields {
				if ref.GroupKind() == m.Ref.GroupKind() {
					patterns = append(patterns, more...)
				}
			}
		}
		if slices.Sort(patterns); len(patterns) > 0 {
			manifests[i] = m.WithDecrypted(slices.Compact(patterns))
		}
	}
	return manifests
}
