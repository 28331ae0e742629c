services:
  spamd-relay:
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
    environment:
      SPAMD_NEXT_HOP: ${NEXT_HOP:?the mail server to pass mail to, as HOST:PORT}
      SPAMD_DOMAINS: ${DOMAINS:?your recipient domains, separated by commas}
    ports:
      - "127.0.0.1:10025:10025"
    volumes:
      - state:/var/lib/spamd-relay
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 75s
    restart: unless-stopped

volumes:
  state:
