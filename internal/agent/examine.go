package agent

import (
	"lightpath/internal/agent/host"
	"lightpath/internal/health"
)

// Examine says what an agent would find wrong with this host, which runs none. It changes nothing.
// Ports and primaries may be empty.
func Examine(ports, primaries []string) ([]health.Warning, error) {
	found, _, err := host.Survey(host.Choices{Ports: ports, Primaries: primaries})
	if err != nil {
		return nil, err
	}
	warnings := found.Warnings
	err = Privileges()
	if err != nil {
		warnings = append(warnings, health.NoTCX.Warn(health.About{Detail: err.Error()}))
	}
	for _, port := range found.Ports {
		// The agent would bring a port up by itself.
		problem, detail := found.Trouble(port)
		unplugged := port.Found && problem == health.NoCarrier
		if problem != "" && problem != health.PortDown && !unplugged {
			warnings = append(warnings, problem.Warn(health.About{Interface: port.Name, Detail: detail}))
		}
	}
	return warnings, nil
}
