package worker

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/types"

	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/source"
)

// What a generator's output asks of Kustomize, and how Kustomize itself notes the first.
const (
	annotationNeedsHash = "kustomize.config.k8s.io/needs-hash"
	annotationBehavior  = "kustomize.config.k8s.io/behavior"
	annotationAddHash   = "internal.config.kubernetes.io/needsHashSuffix"
)

// ksops is the configuration of the Kustomize plugin of that name, whose work is done here.
type ksops struct {
	Files      []string `json:"files"`
	SecretFrom []struct {
		Metadata    metav1.ObjectMeta `json:"metadata"`
		Type        string            `json:"type"`
		Files       []string          `json:"files"`
		BinaryFiles []string          `json:"binaryFiles"`
		Envs        []string          `json:"envs"`
	} `json:"secretFrom"`
}

// runKSOPS replaces each KSOPS generator of a kustomization with what it generates.
func (k *kustomizeFS) runKSOPS(u *kustomization) error {
	var kept []string
	for _, entry := range u.Generators {
		text := []byte(entry)
		if file := path.Join(u.dir(), entry); !strings.ContainsAny(entry, "\n{") && u.file.tree.is(source.File, file) {
			text, _ = u.file.tree.text(file) // Kustomize reports what cannot be read.
		}
		var others []string
		found := false
		for _, d := range document.Split(text) {
			value, _ := k.b.parse(d)
			if config := fields.Map(value); !strings.HasPrefix(fmt.Sprint(config["apiVersion"]), "viaduct.ai/") || !strings.EqualFold(fmt.Sprint(config["kind"]), "ksops") {
				if value != nil {
					others = append(others, string(d.Text)+"\n")
				}
				continue
			}
			found, u.changed = true, true
			if err := k.generateKSOPS(u, value); err != nil {
				return document.In(u.at(entry), err)
			}
		}
		if !found {
			others = []string{entry}
		}
		kept = append(kept, others...)
	}
	u.Generators = kept
	return nil
}

func (k *kustomizeFS) generateKSOPS(u *kustomization, value any) error {
	var config ksops
	encoded, _ := json.Marshal(value) // It was read from YAML.
	if json.Unmarshal(encoded, &config) != nil || len(config.Files)+len(config.SecretFrom) == 0 {
		return errors.New("a KSOPS generator needs a list of files, or one in secretFrom")
	}
	objects, err := k.secretsFrom(u, config)
	if err != nil {
		return err
	}
	for _, name := range config.Files {
		text, err := k.readEncrypted(u, name, asManifests)
		if err != nil {
			return err
		}
		for _, d := range document.Split(document.Text(text)) {
			value, err := k.b.parse(d)
			if err != nil {
				return document.In(name, err)
			}
			more, err := objectsOf(value, name)
			if err != nil {
				return err
			}
			for _, obj := range more {
				objects = append(objects, obj.Object)
			}
		}
	}
	for _, obj := range objects {
		if err := k.addGenerated(u, obj); err != nil {
			return err
		}
	}
	return nil
}

func (k *kustomizeFS) readEncrypted(u *kustomization, name string, use use) ([]byte, error) {
	if path.IsAbs(name) {
		return nil, document.In(name, source.ErrOutside)
	}
	file := place{u.file.tree, path.Join(u.dir(), name)}
	data, err := file.tree.read(file.path)
	if err != nil {
		return nil, err
	}
	return k.b.decrypt(file, data, use)
}

func (k *kustomizeFS) secretsFrom(u *kustomization, config ksops) (secrets []map[string]any, err error) {
	for _, from := range config.SecretFrom {
		plain, binary := map[string]any{}, map[string]any{}
		for i, entry := range slices.Concat(from.Files, from.BinaryFiles) {
			key, name, named := strings.Cut(entry, "=")
			if !named {
				key, name = path.Base(entry), entry
			}
			content, err := k.readEncrypted(u, name, asData)
			if err != nil {
				return nil, err
			}
			if i < len(from.Files) {
				plain[key] = string(content)
			} else {
				binary[key] = base64.StdEncoding.EncodeToString(content)
			}
		}
		for _, name := range from.Envs {
			content, err := k.readEncrypted(u, name, asData)
			if err != nil {
				return nil, err
			}
			variables, err := godotenv.UnmarshalBytes(document.Text(content))
			if err != nil {
				return nil, fmt.Errorf("%s: it does not hold lines of NAME=value", name) // The library's message quotes them.
			}
			for key, value := range variables {
				plain[key] = value
			}
		}
		secret := map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": fields.Plain(from.Metadata), "type": from.Type, "stringData": plain, "data": binary}
		maps.DeleteFunc(secret, func(_ string, value any) bool { return value == "" || fields.Empty(value) })
		secrets = append(secrets, secret)
	}
	return secrets, nil
}

// addGenerated makes an object a resource. One that is to change a base's becomes an entry of Kustomize's own generators, as only they may.
func (k *kustomizeFS) addGenerated(u *kustomization, obj map[string]any) error {
	annotations := fields.Map(obj, "metadata", "annotations")
	hashed, behavior := annotations[annotationNeedsHash] == "true", fmt.Sprint(cmp.Or(annotations[annotationBehavior], ""))
	delete(annotations, annotationNeedsHash)
	delete(annotations, annotationBehavior)
	merges := behavior == "merge" || behavior == "replace"
	if hashed && !merges {
		annotations[annotationAddHash] = "enabled"
	}
	encoded, err := json.Marshal(obj)
	if err != nil || !merges {
		u.Resources = append(u.Resources, k.make(u, encoded))
		return err
	}
	var typed struct {
		Kind, Type       string
		Immutable        bool
		Metadata         metav1.ObjectMeta
		Data, StringData map[string]string
	}
	if json.Unmarshal(encoded, &typed) != nil || typed.Kind != "Secret" && typed.Kind != "ConfigMap" {
		return fmt.Errorf("only a Secret or a ConfigMap whose values are strings can have the behavior %s", behavior)
	}
	args := types.GeneratorArgs{Name: typed.Metadata.Name, Namespace: typed.Metadata.Namespace, Behavior: behavior, Options: &types.GeneratorOptions{
		Labels: typed.Metadata.Labels, Annotations: typed.Metadata.Annotations, DisableNameSuffixHash: !hashed, Immutable: typed.Immutable,
	}}
	values := map[string]string{}
	for key, value := range typed.Data {
		if decoded, err := base64.StdEncoding.DecodeString(value); typed.Kind == "Secret" && err != nil {
			return fmt.Errorf("data.%s of the Secret %s is not base64", key, args.Name)
		} else if values[key] = value; typed.Kind == "Secret" {
			values[key] = string(decoded)
		}
	}
	maps.Copy(values, typed.StringData)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		args.FileSources = append(args.FileSources, key+"="+k.make(u, append([]byte{}, values[key]...)))
	}
	if typed.Kind == "Secret" {
		u.SecretGenerator = append(u.SecretGenerator, types.SecretArgs{GeneratorArgs: args, Type: typed.Type})
	} else {
		u.ConfigMapGenerator = append(u.ConfigMapGenerator, types.ConfigMapArgs{GeneratorArgs: args})
	}
	return nil
}

// make puts a file beside a kustomization, and returns its name.
func (k *kustomizeFS) make(u *kustomization, content []byte) string {
	name := fmt.Sprintf("ksops (%d)", len(k.made)+1)
	k.made[mounted(u.file.tree, path.Join(u.dir(), name))] = content
	return name
}
