package grpc

import (
	"encoding/json"
	"reflect"
	"testing"

	"headway/syncer/api"
)

func TestAnApplicationSurvivesTheWire(t *testing.T) {
	const text = `{
		"metadata": {"name": "shop", "labels": {"a": "1", "b": ""}, "creationTimestamp": "2030-01-31T12:00:00Z"},
		"spec": {
			"project": "default", "destination": {"name": "edge"}, "revisionHistoryLimit": 0, "syncPolicy": {"automated": {"enabled": false}, "retry": {"limit": -1}},
			"sources": [
				{"repoURL": "a", "helm": {"valuesObject": {"n": [1, null]}}},
				{"repoURL": "b", "kustomize": {"replicas": [{"name": "web", "count": 2}], "patches": [{"patch": "p", "target": {"kind": "Pod", "name": "x", "labelSelector": "y"}}]}},
				{"repoURL": "c", "plugin": {"parameters": [{"name": "s", "string": ""}, {"name": "m", "map": {"k": "v"}}, {"name": "l", "array": ["x"]}]}}
			]
		},
		"operation": {"sync": {"syncStrategy": {"hook": {"force": true}}}}
	}`
	var sent, received api.Application
	if err := json.Unmarshal([]byte(text), &sent); err != nil {
		t.Fatal(err)
	}
	data, err := Marshal(&sent)
	if err == nil {
		err = Unmarshal(data, &received)
	}
	if err != nil || !reflect.DeepEqual(plain(t, &sent), plain(t, &received)) {
		t.Errorf("%v\nsent     %v\nreceived %v", err, plain(t, &sent), plain(t, &received))
	}
}

func plain(t *testing.T, value any) (decoded any) {
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestAFloodOfEmptyValuesIsRefused(t *testing.T) {
	var flood []byte
	for range maxValues + 1 {
		flood = append(flood, 8<<3|2, 0) // One more source.
	}
	if err := Unmarshal(flood, &api.ApplicationSpec{}); err == nil {
		t.Error("it was read")
	}
}

func FuzzWhatIsReadCanBeWritten(f *testing.F) {
	seed, _ := Marshal(&api.ApplicationSet{Spec: api.SetSpec{Generators: []api.JSON{{Raw: []byte(`{"matrix": {"generators": [{"clusters": {}}]}}`)}}}})
	f.Add(seed)
	f.Add([]byte{0x12, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		var set api.ApplicationSet
		if Unmarshal(data, &set) != nil {
			return
		}
		if again, err := Marshal(&set); err == nil && Unmarshal(again, &api.ApplicationSet{}) != nil {
			t.Errorf("%q is written as %q, which cannot be read", data, again)
		}
	})
}
