package plans;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.security.authentication.AuthenticationManager;
import org.springframework.security.config.annotation.method.configuration.EnableMethodSecurity;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.core.GrantedAuthority;
import org.springframework.security.core.authority.SimpleGrantedAuthority;
import org.springframework.security.oauth2.jwt.Jwt;
import org.springframework.security.oauth2.jwt.JwtAudienceValidator;
import org.springframework.security.oauth2.jwt.JwtDecoder;
import org.springframework.security.oauth2.jwt.JwtIssuerValidator;
import org.springframework.security.oauth2.jwt.JwtValidators;
import org.springframework.security.oauth2.jwt.NimbusJwtDecoder;
import org.springframework.security.oauth2.jwt.SupplierJwtDecoder;
import org.springframework.security.oauth2.server.resource.authentication.JwtAuthenticationConverter;
import org.springframework.security.oauth2.server.resource.authentication.JwtAuthenticationProvider;
import org.springframework.security.oauth2.server.resource.authentication.JwtGrantedAuthoritiesConverter;
import org.springframework.security.oauth2.server.resource.authentication.JwtIssuerAuthenticationManagerResolver;
import org.springframework.security.web.SecurityFilterChain;

/** An ordinary resource server for several issuers. A Toolberth tenant is just one more. */
@Configuration
@EnableMethodSecurity
class Security {
  record Trusted(String issuer, String audience) {}

  @ConfigurationProperties("plans")
  record Settings(List<Trusted> trusted) {}

  @Bean
  SecurityFilterChain filterChain(HttpSecurity http, Settings settings) {
    Map<String, AuthenticationManager> byIssuer = new HashMap<>();
    settings.trusted().forEach(trusted -> byIssuer.put(trusted.issuer(), manager(trusted)));
    return http.authorizeHttpRequests(
            requests -> requests.requestMatchers("/v3/api-docs", "/error").permitAll().anyRequest().authenticated())
        .oauth2ResourceServer(
            server -> server.authenticationManagerResolver(new JwtIssuerAuthenticationManagerResolver(byIssuer::get)))
        .build();
  }

  private static AuthenticationManager manager(Trusted trusted) {
    JwtAuthenticationConverter converter = new JwtAuthenticationConverter();
    converter.setJwtGrantedAuthoritiesConverter(Security::authorities);
    JwtAuthenticationProvider provider = new JwtAuthenticationProvider(new SupplierJwtDecoder(() -> decoder(trusted)));
    provider.setJwtAuthenticationConverter(converter);
    return provider::authenticate;
  }

  private static JwtDecoder decoder(Trusted trusted) {
    NimbusJwtDecoder decoder = NimbusJwtDecoder.withIssuerLocation(trusted.issuer()).build();
    decoder.setJwtValidator(
        JwtValidators.createDefaultWithValidators(
            new JwtIssuerValidator(trusted.issuer()), new JwtAudienceValidator(trusted.audience())));
    return decoder;
  }

  /** Scopes, and roles from where Keycloak puts them. */
  private static Collection<GrantedAuthority> authorities(Jwt token) {
    List<GrantedAuthority> authorities = new ArrayList<>(new JwtGrantedAuthoritiesConverter().convert(token));
    if (token.getClaim("realm_access") instanceof Map<?, ?> access && access.get("roles") instanceof List<?> roles) {
      roles.forEach(role -> authorities.add(new SimpleGrantedAuthority("ROLE_" + role)));
    }
    return authorities;
  }
}
