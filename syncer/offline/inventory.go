package offline

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"headway/syncer/api"
	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube/manifest"
)

// inventory is all that a check has found.
type inventory struct {
	subjects []*subject
	projects []*api.AppProject
	secrets  []*corev1.Secret
	// config joins every argocd-cm, and params every argocd-cmd-params-cm, since a checkout often has them in pieces.
	config, params map[string]string
	// findings are on the settings.
	findings   []Finding
	notes      []string
	incomplete bool
	// seen has the subjects of a checkout by their identity, and files the places of those that a kustomization takes in.
	seen  map[string]*subject
	files map[string]string
}

func newInventory() *inventory {
	return &inventory{config: map[string]string{}, params: map[string]string{}, seen: map[string]*subject{}, files: map[string]string{}}
}

func (inv *inventory) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(inv.notes, text) {
		inv.notes = append(inv.notes, text)
	}
}

// miss notes a place where there may be more apps.
func (inv *inventory) miss(format string, args ...any) {
	inv.note(format, args...)
	inv.incomplete = true
}

func declaresSubject(m *manifest.Manifest) bool {
	return m.Ref.GroupKind() == api.ApplicationKind.GroupKind() || m.Ref.GroupKind() == api.ApplicationSetKind.GroupKind()
}

// operatorKind is what the Argo CD operator makes an installation from.
const operatorKind = "ArgoCD"

// take keeps an object if it is an app, a set or a setting.
func (inv *inventory) take(m *manifest.Manifest, by way) {
	var err error
	origin := by.name
	switch group := api.GroupVersion.Group; {
	case declaresSubject(m):
		inv.keep(subjectOf(m), by)
	case m.Ref.Is(group, api.AppProjectKind.Kind):
		inv.projects, err = appendDecoded(inv.projects, m)
	case m.Ref.Is("", "Secret") && m.Object().GetLabels()[settings.LabelSecretType] != "":
		inv.secrets, err = appendDecoded(inv.secrets, m)
	case m.Ref.Is("", "ConfigMap") && m.Ref.Name == settings.ConfigName:
		err = copyData(inv.config, m)
	case m.Ref.Is("", "ConfigMap") && m.Ref.Name == settings.ParamsName:
		err = copyData(inv.params, m)
	case m.Ref.Is(group, operatorKind):
		err = inv.takeOperated(m, origin)
	}
	if err != nil { // The decoder's own words could quote a credential.
		inv.note("%s %s is not valid, and was left out.", m.Ref, origin)
	}
}

func copyData(into map[string]string, m *manifest.Manifest) error {
	var cm corev1.ConfigMap
	err := json.Unmarshal(m.JSON, &cm)
	maps.Copy(into, cm.Data)
	return err
}

func (inv *inventory) takeOperated(m *manifest.Manifest, origin string) error {
	var resource struct{ Spec map[string]json.RawMessage }
	if err := json.Unmarshal(m.JSON, &resource); err != nil {
		return err
	}
	operated := feature.OfOperator(m.Ref.Name, resource.Spec)
	if origin != "" { // In a cluster, the operator has written them.
		maps.Copy(inv.config, operated.Config)
		maps.Copy(inv.params, operated.Params)
	}
	for _, finding := range operated.Findings {
		if !slices.Contains(inv.findings, finding) {
			inv.findings = append(inv.findings, finding)
		}
	}
	return nil
}

func subjectOf(m *manifest.Manifest) *subject {
	s := &subject{Item: Item{Kind: m.Ref.Kind, Namespace: m.Ref.Namespace, Name: m.Ref.Name}}
	if m.Ref.Kind == api.ApplicationKind.Kind {
		s.app = decodeSubject[api.Application, api.ApplicationSpec](s, m.JSON)
	} else {
		s.set = decodeSubject[api.ApplicationSet, api.SetSpec](s, m.JSON)
	}
	return s
}

// decodeSubject names the fields of the spec that Headway does not know, and returns nil for an object that it cannot read.
func decodeSubject[Object, Spec any](s *subject, data []byte) *Object {
	object := new(Object)
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, object); err != nil {
		s.add(feature.Refused("spec", err))
		return nil
	}
	var outer struct {
		Spec json.RawMessage `json:"spec"`
	}
	if json.Unmarshal(data, &outer) == nil && outer.Spec != nil {
		unknown, _ := strictjson.UnmarshalStrict(outer.Spec, new(Spec), strictjson.DisallowUnknownFields) // It has been decoded once.
		for _, err := range unknown {
			if field, ok := errors.AsType[strictjson.FieldError](err); ok {
				s.add(feature.UnknownField("spec." + field.FieldPath()))
			}
		}
	}
	return object
}

// keep skips a patch and a repeat, such as a file that is also part of an app's render.
// Neither occurs in a cluster, whose objects have no origin.
func (inv *inventory) keep(s *subject, by way) {
	s.Origin, s.ways = by.name, []way{by}
	if by.name != "" {
		key := s.identity()
		if first := inv.seen[key]; first != nil {
			first.ways = append(first.ways, by)
			return
		}
		if s.isPatch() {
			return
		}
		inv.seen[key], s.Origin = s, cmp.Or(inv.files[key], by.name)
	}
	inv.subjects = append(inv.subjects, s)
}

// identity leaves out the namespace, which a render may have filled in.
func (s *subject) identity() string {
	var spec any = s.Origin
	if s.app != nil {
		spec = s.app.Spec
	} else if s.set != nil {
		spec = s.set.Spec
	}
	data, _ := json.Marshal(spec) // It came from JSON.
	return s.Kind + " " + s.Name + " " + string(data)
}

func (s *subject) isPatch() bool {
	if s.set != nil {
		return len(s.set.Spec.Generators) == 0 || s.set.Spec.Template.Metadata.Name == ""
	}
	return s.app != nil && s.app.Spec.Destination.Server+s.app.Spec.Destination.Name == ""
}

func (inv *inventory) snapshot() *settings.Snapshot {
	return settings.Parse(settings.Input{
		Secrets: inv.secrets, Projects: inv.projects,
		ConfigMaps: []*corev1.ConfigMap{
			{ObjectMeta: metav1.ObjectMeta{Name: settings.ConfigName}, Data: inv.config}, {ObjectMeta: metav1.ObjectMeta{Name: settings.ParamsName}, Data: inv.params},
		},
	})
}

func defaultSettings() *settings.Snapshot { return settings.Parse(settings.Input{}) }
