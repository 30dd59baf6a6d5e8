package wellknown

// LastGoodConfig is where the host keeps the last good config. It exists once the device has been ready.
const LastGoodConfig = "/var/lib/keelson/state/host/last-good-config.json"
