package worker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/render/sops"
)

// decrypting is what a build knows of its SOPS files.
type decrypting struct {
	// scramble has each decrypted value replaced with another, to see where they go.
	scramble bool
	values   []string
	// inChart are the values that a chart got.
	inChart []string
	// locked is why a value file was left encrypted.
	locked error
}

// use is what a decrypted file is for.
type use uint8

const (
	asManifests use = iota
	asValues
	// asData is content that goes into a value as it is.
	asData
)

// decrypt returns data itself unless sops wrote it.
func (b *build) decrypt(file place, data []byte, use use) ([]byte, error) {
	f, err := sops.Parse(document.Text(data), sops.FormatOf(file.path))
	if f != nil {
		data, err = b.decryptFile(f, use)
	}
	if err != nil {
		return nil, document.In(file.String(), err)
	}
	return data, nil
}

func (b *build) decryptFile(f *sops.File, use use) ([]byte, error) {
	envelope, err := json.Marshal(f.Envelope())
	if err != nil {
		return nil, err
	}
	key := b.ask(Query{Op: DataKey, Path: string(envelope)})
	if key.Err != "" {
		return nil, errors.New(key.Err)
	}
	if err := f.Decrypt(key.Data); err != nil {
		return nil, fmt.Errorf("%w. It is encrypted for %s", err, f.Envelope())
	}
	if use != asData {
		if err := f.Unwrap(); err != nil {
			return nil, err
		}
	}
	for _, v := range f.Values {
		// A chart's switches decide which objects there are, and that shows anyway.
		if use == asManifests && isIdentity(v.Path) || use == asValues && v.IsBool() {
			continue
		}
		b.secrets.add(v.Text())
		if b.sops.values = append(b.sops.values, v.Text()); use == asValues {
			b.sops.inChart = append(b.sops.inChart, v.Text())
		}
		if b.sops.scramble {
			v.Scramble()
		}
	}
	if use == asData {
		return f.Text()
	}
	return f.YAML()
}

// steering are the annotations that say what to do with an object.
var steering = regexp.MustCompile(`^(argocd\.argoproj\.io|helm\.sh|headway|(kustomize\.)?config\.k8s\.io|config\.kubernetes\.io)/`)

// isIdentity reports whether a field says which object this is, or how it is synced. Every status shows that.
func isIdentity(path []string) bool {
	if len(path) > 0 && path[0] == "items" {
		path = path[1:]
	}
	name := strings.Join(path, ".")
	annotation, isAnnotation := strings.CutPrefix(name, "metadata.annotations.")
	return isAnnotation && steering.MatchString(annotation) ||
		slices.Contains([]string{"apiVersion", "kind", "metadata.name", "metadata.generateName", "metadata.namespace"}, name)
}

// decryptManifests leaves alone a file that is no manifest, and one whose ciphertext is for an operator in the cluster.
func (b *build) decryptManifests(file place, text []byte) ([]byte, error) {
	if !bytes.Contains(text, []byte(sopsMarker.hint)) || !looksLikeManifest(text) {
		return text, nil
	}
	for _, d := range document.Split(text) {
		value, _ := b.parse(d) // It is reported when the file is read for its objects.
		if content, ok := value.(map[string]any); ok && holdsCiphertextOnPurpose(&unstructured.Unstructured{Object: content}) {
			return text, nil
		}
	}
	return b.decrypt(file, text, asManifests)
}

// helmSecrets is the scheme of the Helm plugin of that name, with the key that some of its forms name before a "?".
var helmSecrets = regexp.MustCompile(`^secrets(\+[a-z-]+://[^?]*\?|://\??)`)

// decryptValues leaves a file as it is if it cannot be opened, as the chart may hand its ciphertext to an operator.
// If it does not, the render fails with what is kept here.
func (b helmTool) decryptValues(file place, data []byte) []byte {
	plain, err := b.decrypt(file, data, asValues)
	if err != nil {
		b.sops.locked = cmp.Or(b.sops.locked, err)
		return data
	}
	return plain
}

// isOptional reports whether a value file is named as secrets://?file, which may be missing.
func (b helmTool) isOptional(file place, options *api.Helm) bool {
	return slices.ContainsFunc(options.ValueFiles, func(name string) bool {
		named, _ := b.place(name) // It has been resolved before.
		return strings.HasPrefix(name, "secrets://?") && named == file
	})
}
