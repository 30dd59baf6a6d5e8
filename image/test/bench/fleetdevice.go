package main

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/fleetreport"
	"keelson.dev/keelson/sdk/upgrade"
)

// device polls and reports as the plugins do, and installs what it is offered in no time.
type device struct {
	site     channel.Site
	running  upgrade.Release
	poller   channel.Client
	last     channel.Copy
	reporter *fleetreport.Client
	// polled and reported count the bytes that TCP has carried, both ways.
	polled, reported atomic.Int64
}

// newDevices returns the fleet, and after it the silent ones.
func newDevices(servers *fleetServers, key ed25519.PublicKey) (devices []*device, _ error) {
	location, err := channel.ParseLocation(servers.channel.URL)
	if err != nil {
		return nil, err
	}
	for i := range fleetSize + silentDevices {
		d := &device{site: channel.Site{Name: fmt.Sprint("store-", i)}, running: fleetRelease(channelVersions - 1)}
		transport := &http.Transport{
			DialContext: counting(&d.polled), TLSClientConfig: channel.TLSConfig(servers.roots),
		}
		d.poller = channel.Client{
			Location: location, Name: channel.DefaultName, Keys: []ed25519.PublicKey{key}, Transport: transport,
		}
		d.reporter, err = fleetreport.NewClient(fleetreport.Endpoint{
			URL: servers.proxy.URL + "/api/v1/write", Username: d.site.Name, Password: fleetPassword,
			CA: servers.ca, DialContext: counting(&d.reported),
		})
		if err != nil {
			return nil, err
		}
		devices = append(devices, d)
	}
	return devices, nil
}

func (d *device) round(ctx context.Context) error {
	if err := d.poll(ctx); err != nil {
		return err
	}
	return d.heartbeat(ctx)
}

// poll makes a new connection each time, as the plugin does. So does heartbeat.
func (d *device) poll(ctx context.Context) error {
	defer (&http.Client{Transport: d.poller.Transport}).CloseIdleConnections()
	found, latest, err := d.poller.Poll(ctx, d.last)
	if err == nil {
		err = found.CheckFresh(time.Now(), 0)
	}
	if d.last = latest; err != nil {
		return err
	}
	if offers := found.Releases(d.site, d.running); len(offers) > 0 {
		d.running.Version = offers[0].Version
	}
	return nil
}

func (d *device) heartbeat(ctx context.Context) error {
	defer d.reporter.Close()
	return d.reporter.Write(ctx, fleetreport.Stamped{Time: time.Now(), Report: d.report()})
}

func (d *device) report() fleetreport.Report {
	return fleetreport.Report{
		Site: d.site.Name, Device: d.site.Name, Every: fleetreport.DefaultEvery, Ready: true, Sentence: "ready",
		Board: d.running.Board, OS: d.running.Version, Keelson: "v1.0.0", Kubernetes: d.running.Kubernetes,
		Apps: map[string]string{"shop": "1.2", "till": "3.0"},
		Facts: map[string]string{
			"channel": channel.DefaultName, "channel_site": d.site.Name, "channel_outcome": "current",
			"channel_wanted": d.running.Version, "channel_wanted_apps": "shop=1.2,till=3.0",
			"upgrade_phase": "Committed", "upgrade_version": d.running.Version, "backup": "ok",
		},
		Events: map[string]time.Time{"backup": d.running.Built},
	}
}

func counting(bytes *atomic.Int64) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		connection, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return countedConn{connection, bytes}, nil
	}
}

type countedConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (c countedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.bytes.Add(int64(n))
	return n, err
}

func (c countedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.bytes.Add(int64(n))
	return n, err
}
