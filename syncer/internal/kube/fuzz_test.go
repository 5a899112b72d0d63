package kube

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
)

// A list that passes for shorter than it is makes objects look absent.
func FuzzOnlyAWholeListIsRead(f *testing.F) {
	for _, body := range []string{
		`{"kind":"PodList","metadata":{"resourceVersion":"7"},"items":[{"a":1},{}]}`, `{"items":null}`, `{"items":[{}`, `{"items":[{}]`,
		`{}`, `[]`, `{"kind":"Status","status":"Success"}`, `{"items":{}}`, `<html>`,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		read := 0
		if readPage(json.NewDecoder(strings.NewReader(body)), &metav1.ListMeta{}, func(json.RawMessage) error { read++; return nil }) != nil {
			return
		}
		var whole map[string]json.RawMessage
		var items []json.RawMessage
		if json.NewDecoder(strings.NewReader(body)).Decode(&whole) != nil || json.Unmarshal(whole["items"], &items) != nil || read < len(items) {
			t.Errorf("it was read as a list of %d", read)
		}
	})
}

func FuzzARejectionIsShortAndHidesASecretsValue(f *testing.F) {
	f.Add(int32(422), `Secret "s" is invalid: data[a]: Invalid value: `, ": too long", "<pass\nword>")
	f.Add(int32(500), textBadPatch+": .data: expected map, got &{", "}", "hunter2")
	f.Add(int32(403), `admission webhook "w" denied the request: `, strings.Repeat("é", maxMessage), "ünï")
	f.Fuzz(func(t *testing.T, code int32, before, after, value string) {
		const mark = "\u2603" // It makes the value unlike the words around it.
		if code == 0 || !utf8.ValidString(before+" "+after+" "+value) || strings.Contains(before+after+value, mark) {
			return
		}
		value = mark + value + mark
		ref, encoded := model.Ref{Kind: "Secret", Name: "s"}, base64.StdEncoding.EncodeToString([]byte(value))
		body := encode(map[string]any{"data": map[string]any{"a": encoded}})
		for _, quoted := range []string{value, encoded, fmt.Sprintf("%q", value), string(encode(value))} {
			message := before + quoted + after
			status := metav1.Status{Code: code, Message: message, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Field: "data", Message: message}}}}
			err := reject(ref, &apierrors.StatusError{ErrStatus: status}, hider(ref, nil, body))
			shown := fmt.Sprint(err, statusOf(err).Message, statusOf(err).Details.Causes)
			if strings.Contains(shown, mark) || strings.Contains(shown, encoded) {
				t.Errorf("the value shows in %s", shown)
			}
			if text := err.Error(); ReasonOf(err) == "" || len(text) > maxMessage+50 || !utf8.ValidString(text) {
				t.Errorf("got %q of the sort %q", text, ReasonOf(err))
			}
		}
	})
}

func FuzzAMarkNamesOneObjectOfOneApp(f *testing.F) {
	f.Add("team_shop", "rbac.authorization.k8s.io/v1", "", "system:reader", "other")
	f.Add("shop", "v1", "shop", "a", "a:b")
	f.Fuzz(func(t *testing.T, app, apiVersion, namespace, name, otherName string) {
		if strings.Contains(app+apiVersion, ":") || strings.Contains(namespace, "/") || name == otherName {
			return
		}
		obj, tracking := &unstructured.Unstructured{}, settings.Tracking{Method: settings.TrackAnnotation}
		obj.SetAPIVersion(apiVersion)
		obj.SetKind("Thing")
		obj.SetNamespace(namespace)
		obj.SetName(name)
		if err := SetTracking(obj, tracking, app, "destination"); err != nil || appOf(obj, tracking) != app {
			t.Errorf("%v belongs to %q (%v)", obj, appOf(obj, tracking), err)
		}
		if obj.SetName(otherName); appOf(obj, tracking) != "" {
			t.Errorf("a copy of the mark counts on %v", obj)
		}
	})
}
