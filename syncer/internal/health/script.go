package health

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/script"
	"headway/syncer/internal/script/isolate"
	"headway/syncer/model"
)

// maxScriptMessage keeps a script from filling the app's status.
const maxScriptMessage = 2000

// userScript is a health script in argocd-cm.
type userScript struct {
	*script.Script
	target string
	// seesGeneration is a guess, which only decides whether a wave pauses before it trusts the verdict.
	seesGeneration bool
}

func (s *userScript) failure(err error) error {
	return fmt.Errorf("the health script for %s in argocd-cm failed: %w", s.target, err)
}

func (s *userScript) judge(obj *unstructured.Unstructured) Result {
	health, err := runScript(s.Script, obj)
	if err != nil {
		return failed(s.failure(err))
	}
	gates := health.Status != ""
	return Result{verdict: health, Gates: gates, Blind: gates && !s.seesGeneration, Custom: true}
}

// judgeByBundled gives the status of Argo CD's script, and adds what that leaves unsaid: that the controller has not looked yet.
func judgeByBundled(s *script.Script, obj *unstructured.Unstructured) Result {
	o := fields(obj.Object)
	silent := len(o.at("status")) == 0
	health, err := runScript(s, obj)
	switch {
	case err != nil && silent: // Some scripts take a status for granted, and a new object has none.
		health = noStatus
	case err != nil:
		return failed(fmt.Errorf("the bundled health script for %s failed: %w", script.Target(obj.GroupVersionKind().GroupKind()), err))
	case health.Status == "":
		return Result{}
	case health.Status == api.Progressing && silent:
		health.Message, health.Unobserved = withDetail(noStatus.Message, health.Message), true
	}
	observed, tells := observedGeneration(o)
	result := Result{verdict: health, Gates: true, Blind: !tells}
	if tells && observed < o.generation() && health.Status != api.Suspended {
		result.Message, result.Unobserved = withDetail(notObserved(o, observed).Message, health.Message), true
	}
	return result
}

func failed(err error) Result {
	result := Result{verdict: verdict{Health: model.Health{Status: api.HealthUnknown, Message: err.Error()}}, Gates: true, Err: err}
	if stopped, ok := errors.AsType[*isolate.StoppedError](err); ok {
		result.Expires = stopped.RetryAt
	}
	return result
}

func runScript(s *script.Script, obj *unstructured.Unstructured) (verdict, error) {
	data, err := s.Run(context.Background(), obj, nil)
	if err != nil {
		return verdict{}, err
	}
	var result struct {
		Status api.HealthCode
		// Message may be a number.
		Message any
	}
	switch text := string(data); {
	case text == "null", text == "[]", text == "{}":
		return verdict{}, nil
	case json.Unmarshal(data, &result) != nil:
		return verdict{}, errors.New("it must return a table with status and message")
	case !valid(result.Status):
		return verdict{Health: model.Health{Status: api.HealthUnknown, Message: fmt.Sprintf("its health script returned the status %.40q, which does not exist", result.Status)}}, nil
	}
	var message string
	if result.Message != nil {
		message = fmt.Sprintf("%.*s", maxScriptMessage, fmt.Sprint(result.Message))
	}
	return verdict{Health: model.Health{Status: result.Status, Message: cmp.Or(message, "its health script says "+string(result.Status))}}, nil
}
